package testcert_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/pubsub/pubsub/internal/testcert"
)

func TestServerAndClientVerifyEachOther(t *testing.T) {
	authority, err := testcert.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pair, err := authority.Client("app")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.VerifiedChains[0][0].Subject.CommonName)
	}))
	server.TLS = authority.ServerConfig()
	server.StartTLS()
	defer server.Close()

	client := http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientConfig(pair)}}
	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if name, err := io.ReadAll(response.Body); string(name) != "app" {
		t.Errorf("the server saw %q, %v", name, err)
	}
}

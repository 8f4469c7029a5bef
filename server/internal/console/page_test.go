//go:build unix

package console_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

func TestAnAdminsBrowserFollowsTheServerAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='run'"></td><i>`
	s := newSite(t, withUsers, smallBuffer)
	b := openBrowser(s, strings.Replace(s.url, "//", "//anyone:operator-token@", 1))
	b.await("#state", "live")
	b.await("#cuts tbody", "None")

	s.subscribe("punctual", markup, "quiet\u202e\n")
	s.subscribe(markup, markup+"*", "news.*")
	s.putDurable(&pubsubv1.Durable{Name: markup, Channels: []string{"orders"}, MaxBytes: 10_000})
	s.cut(markup)
	s.publish("orders", 2, 4494)
	s.publish("news.eu", 8, 50_000)
	b.await("#cuts tbody", markup+"\tshop")
	b.await("#cuts tbody", "slow consumer")
	b.await("#subscribers tbody tr", markup+"\tshop")
	b.await("#durables tbody", markup+"\torders\trefuses publishes\t0\t2\t8.8 KiB")
	b.await("#durables .bad", "90%")
	b.await("#channels tbody", markup+"\t1\n"+`quiet\u{202e}\u{a}`)
	b.await("#patterns tbody", markup+"*\t1")
	b.await("#plots figure:nth-child(7)", "peak 2 ")
	if peak := b.evaluate(`document.querySelector("#plots small").innerText`).(string); strings.HasPrefix(peak, "peak 0/s") {
		t.Errorf("after publishes, their plot says %q", peak)
	}
	if made := b.evaluate(`document.querySelectorAll("main img, main i").length`); made != 0.0 {
		t.Errorf("names made %v elements", made)
	}

	b.evaluate(`document.querySelector("#filter").focus()`)
	b.call("Input.insertText", params{"text": "NEWS"})
	b.await("#channels tbody", "None")
	b.await("#patterns tbody tr", "news.*")
	if len(b.problems) > 0 {
		t.Errorf("the page had problems: %q", b.problems)
	}

	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	b.await("#state", "not updating")
}

var screenshot = flag.String("screenshot", "", "write a picture of a busy server's page to this file")

// TestScreenshot takes real time, since the plots need a history.
func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("needs -screenshot")
	}
	s := newSite(t, withUsers, smallBuffer)
	b := openBrowser(s, strings.Replace(s.url, "//", "//anyone:operator-token@", 1))
	s.cut("report-builder")
	s.subscribeMany("gateway", "user.%d.inbox", 100_000)
	s.subscribe("search-indexer", "catalog.*", "reviews.*")
	s.subscribe("audit-export", "audit.*")
	s.putDurable(&pubsubv1.Durable{Name: "billing", Patterns: []string{"orders.*"}, MaxBytes: 4 << 20})
	s.putDurable(&pubsubv1.Durable{Name: "shipping", Channels: []string{"orders.eu", "returns"}, MaxBytes: 16 << 20})
	s.putDurable(&pubsubv1.Durable{Name: "price-history", Channels: []string{"prices"}, MaxBytes: 64 << 20, DropOldest: true})
	var readers sync.WaitGroup
	t.Cleanup(readers.Wait)
	for i, names := range [][]string{{"prices", "stock"}, {"prices", "orders.eu", "stock"}, {"prices"}, {"orders.*"}} {
		stream := s.subscribe(fmt.Sprint("storefront-", i+1), names...)
		readers.Go(func() {
			for _, err := stream.Recv(); err == nil; _, err = stream.Recv() {
			}
		})
	}
	const steps = 250
	ticks := time.Tick(100 * time.Millisecond)
	for step := range steps {
		<-ticks
		s.publish("prices", 30+int(15*math.Sin(float64(step)/20)), 100)
		s.publish("stock", step/10, 100)
		s.publish("metrics.debug", step/40%3, 100)
		s.publish("orders.eu", 4, 3500)
		s.publish("catalog.books", 1, 2700)
		s.publish("audit.logins", 1, 1300)
	}
	b.await("#channels .total", "25 of 100,003")
	height := b.evaluate("document.documentElement.scrollHeight")
	picture := b.call("Page.captureScreenshot", params{
		"captureBeyondViewport": true, "clip": params{"x": 0, "y": 0, "width": 1360, "height": height, "scale": 1},
	})
	if err := os.WriteFile(*screenshot, must(base64.StdEncoding.DecodeString(picture["data"].(string))), 0o644); err != nil {
		t.Fatal(err)
	}
}

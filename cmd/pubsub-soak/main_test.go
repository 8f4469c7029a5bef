package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/internal/soak/history"
)

func TestSavedHistoryIsCheckedAgain(t *testing.T) {
	saved := &history.History{
		Nodes:     1,
		Sessions:  []*history.Session{{Client: "publisher", Ending: history.Broken}},
		Publishes: []*history.Publish{{Channel: "a", End: history.Never}},
		Faults:    []*history.Fault{{Kind: history.Cut, Client: "another"}, {Kind: history.Pause}},
	}
	path := filepath.Join(t.TempDir(), "history.json.gz")
	if err := saved.Save(path); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	r := &report{out: &out}
	if err := (&checkCommand{History: path}).Run(r); err != nil {
		t.Fatal(err)
	}
	if r.conclude() == 0 {
		t.Error("no violation was counted")
	}
	for _, want := range []string{"VIOLATION endings: session 0 (publisher", "VIOLATION coverage", "\n1 operations, 1 faults, "} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}

func TestAnotherFileIsNoHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.txt")
	if err := os.WriteFile(path, []byte("0 violations\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := (&checkCommand{History: path}).Run(&report{}); err == nil || !strings.Contains(err.Error(), "not a saved history") {
		t.Errorf("got %v", err)
	}
}

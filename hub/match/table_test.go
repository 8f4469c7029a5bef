package match_test

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
)

func TestTableAgreesWithAMap(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table match.Table[int]
		model := map[string]int{}
		for step := range 4000 {
			name := strings.Repeat("a", random.IntN(1+10*int(seed)))
			// It fills and empties by turns.
			if filling := step/1000%2 == 0; filling == (random.IntN(20) > 0) {
				table.Put(name, step)
				model[name] = step
			} else {
				table.Delete(name)
				delete(model, name)
			}
			name = strings.Repeat("a", random.IntN(1+10*int(seed)))
			want, held := model[name]
			if got, found := table.Get(name); got != want || found != held || table.Len() != len(model) {
				t.Fatalf("seed %d, step %d: %d, %t of %d; want %d, %t of %d", seed, step, got, found, table.Len(), want, held, len(model))
			}
			if step%100 == 0 && !maps.Equal(maps.Collect(table.All()), model) {
				t.Fatalf("seed %d, step %d: All differs", seed, step)
			}
		}
	}
}

package match_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
)

// eachIndex runs a benchmark on indexes of each shape and size, and gives it a
// format for the channel that only the pattern of that number matches.
func eachIndex(b *testing.B, run func(b *testing.B, index *match.Index[string], channel string)) {
	for _, shape := range []struct{ name, pattern, channel string }{
		{"prefix", "user.%d.*", "user.%d.inbox"},
		{"suffix", "*.user%d", "inbox.user%d"},
		{"both", "user.%[1]d.*.%[1]d", "user.%[1]d.inbox.%[1]d"},
	} {
		for _, size := range []int{10, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", shape.name, size), func(b *testing.B) {
				var index match.Index[string]
				fill(b, &index, shape.pattern, size)
				b.ReportAllocs()
				run(b, &index, shape.channel)
			})
		}
	}
}

func BenchmarkIndexMatchOneChannel(b *testing.B) {
	eachIndex(b, func(b *testing.B, index *match.Index[string], format string) {
		channel, dst := fmt.Sprintf(format, 7), make([]string, 0, 1)
		for b.Loop() {
			index.Match(channel, dst)
		}
	})
}

func BenchmarkIndexMatchScatteredChannels(b *testing.B) {
	eachIndex(b, func(b *testing.B, index *match.Index[string], format string) {
		channels, dst := make([]string, index.Len()), make([]string, 0, 1)
		for i := range channels {
			channels[i] = fmt.Sprintf(format, i*7919%len(channels))
		}
		for i := 0; b.Loop(); i++ {
			index.Match(channels[i%len(channels)], dst)
		}
	})
}

// The index holds all that the default limit allows of patterns that fit the channel
// up to their last class.
func BenchmarkIndexMatchCrowd(b *testing.B) {
	for _, shape := range []struct{ name, middle string }{
		{"class", "*?"},
		{"pieces", "*e*e*e*e*e*"},
		{"literal", "*" + strings.Repeat("e", 58)},
		{"gaps", "*" + strings.Repeat("[^02468ACEGIKMOQSUWYgikmoqsuwy]", 8)},
	} {
		for _, length := range []int{24, 1024} {
			b.Run(fmt.Sprintf("%s/%d bytes", shape.name, length), func(b *testing.B) {
				channel := strings.Repeat("e", length)
				var index match.Index[int]
				for i := range 4 * 26 * 26 {
					pattern := fmt.Sprintf("%s%s[%c%c]*", channel[:i%4], shape.middle, 'A'+i/4%26, 'A'+i/4/26)
					_ = index.Add(compile(b, pattern), i, 1000) // until it is full
				}
				for b.Loop() {
					index.Match(channel, nil)
				}
				b.ReportMetric(float64(index.Len()), "patterns")
			})
		}
	}
}

func BenchmarkIndexRemoveAndAdd(b *testing.B) {
	eachIndex(b, func(b *testing.B, index *match.Index[string], format string) {
		p := compile(b, index.Match(fmt.Sprintf(format, 7), nil)[0])
		for b.Loop() {
			index.Remove(p.String())
			if err := index.Add(p, p.String(), 0); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkCompile(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		compile(b, "user.7.*")
	}
}

func BenchmarkThirtyStarsNearlyMatching(b *testing.B) {
	p := compile(b, thirtyStars)
	b.ReportAllocs()
	for b.Loop() {
		p.Match(nearMiss)
	}
}

package cluster_test

import (
	"slices"
	"testing"

	"github.com/pubsub/pubsub/client"
)

func TestAGroupGetsOneCopyAndItsMembersEqualShares(t *testing.T) {
	a, b, c, _ := startCluster(t)
	var members []*stream
	for _, n := range []*node{a, b, b, b, c} {
		members = append(members, n.subscribe("jobs", "workers"))
	}
	auditor := c.subscribe("jobs", "auditors")
	for i := range 100 {
		a.publish("jobs", string(numbered(i, 0)), 2)
	}
	var all []string
	for i, member := range members {
		share := member.leave()
		if all = append(all, share...); len(share) != 20 {
			t.Errorf("member %d got %d of 100", i, len(share))
		}
	}
	eachOnce(t, 100, all)
	eachOnce(t, 100, auditor.leave())
}

func eachOnce(t *testing.T, count int, payloads []string) {
	t.Helper()
	total := len(payloads)
	slices.Sort(payloads)
	if distinct := len(slices.Compact(payloads)); total != count || distinct != count {
		t.Errorf("%d messages arrived, %d of them distinct; want %d", total, distinct, count)
	}
}

func TestAGroupPassesOverAStalledMemberOnAnotherNode(t *testing.T) {
	a, b, c, _ := startCluster(t)
	b.subscribe("jobs", "workers")
	healthy := c.subscribe("jobs", "workers").join("marks", "")
	eventually(t, "the healthy member gets everything", func() bool {
		for i := range 6 {
			a.publish("jobs", string(numbered(i, 16<<10)), 1)
		}
		a.publish("marks", "end", 1)
		return len(healthy.messages()) == 6
	})
	if a.count("jobs") != 2 {
		t.Error("the stalled member was cut, and not passed over")
	}
}

func TestAGroupLosesNothingAsMembersAndNodesLeaveUnderFlood(t *testing.T) {
	a, b, c, _ := startCluster(t)
	staying := c.subscribe("jobs", "workers")
	stayed := make(chan []string, 1)
	go func() { stayed <- staying.messages() }()
	stop := a.flood("jobs")

	var all []string
	receiving := func(n *node) *stream {
		member := n.subscribe("jobs", "workers")
		all = append(all, string(must(member.next()).GetMessage().GetPayload()))
		return member
	}
	for range 10 {
		for _, member := range []*stream{receiving(a), receiving(b)} {
			all = append(all, member.leave()...)
		}
	}
	last, stopped := receiving(b), make(chan error, 1)
	go func() { stopped <- b.Shutdown(b.ctx) }()
	all = append(all, last.messages()...)
	last.endsWith(client.ReasonShuttingDown)
	if err := <-stopped; err != nil {
		t.Error(err)
	}

	messages, receivers := stop()
	if receivers != messages {
		t.Errorf("%d messages had %d receivers", messages, receivers)
	}
	a.publish("jobs", "end", 1)
	eachOnce(t, messages, append(all, <-stayed...))
}

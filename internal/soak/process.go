package soak

import (
	"context"
	"regexp"
	"syscall"
	"time"

	"github.com/pubsub/pubsub/internal/child"
)

// A process is a server that can be stopped and started again, by one goroutine at a
// time. All of its lives share one log.
type process struct {
	name, log string
	arguments []string // the program first
	incident  func(format string, args ...any)

	*child.Process        // its latest life
	expectExit     func() // says that its end is no incident
	watched        chan struct{}
}

func (p *process) start() error {
	life, err := child.Start(child.Command(context.Background(), p.arguments[0], p.arguments[1:]...), p.log)
	if err != nil {
		return err
	}
	running, expectExit := context.WithCancel(context.Background())
	watched := make(chan struct{})
	p.Process, p.expectExit, p.watched = life, expectExit, watched
	go func() {
		defer close(watched)
		if state := life.Wait(); running.Err() == nil {
			p.incident("%s ended by itself (%s)", p.name, state)
		}
	}()
	return nil
}

func (p *process) kill() {
	if p.Process != nil {
		p.expectExit()
		p.Signal(syscall.SIGKILL)
		<-p.watched
	}
}

func (p *process) terminate(ctx context.Context) {
	defer p.kill()
	p.expectExit()
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch state := p.Stop(waiting, syscall.SIGTERM); {
	case state != nil && !state.Success():
		p.incident("%s answered SIGTERM with %s", p.name, state)
	case state == nil && ctx.Err() == nil:
		p.incident("%s outlived SIGTERM by %s", p.name, patience)
		p.Signal(syscall.SIGQUIT) // for its goroutines' stacks, in the log
		sleep(ctx, time.Second)
	}
}

// await waits, with the usual patience, until this life's log has count matches of a pattern.
func (p *process) await(ctx context.Context, pattern *regexp.Regexp, count int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := p.Await(ctx, pattern, count)
	return err
}

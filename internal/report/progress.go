package report

import (
	"fmt"
	"io"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// Progress keeps one line of a terminal up to date during a pass. A pass that ends within the
// first half second shows nothing.
type Progress struct {
	mu             sync.Mutex
	acting         bool
	done, stopping int
	last           string
}

// Record notes a step of the pass.
func (p *Progress) Record(step sweep.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acting, p.last = true, inventory.Short(step.Allocation.ID)
	switch {
	case step.Action == policy.Stop && !step.Done:
		p.stopping++
	case step.Action == policy.Stop:
		p.stopping--
	case step.Done && step.Err == nil:
		p.done++
	}
}

// Show draws the line until the function that it returns is called, which clears it.
func (p *Progress) Show(terminal io.Writer) (erase func()) {
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		start, ticker := time.Now(), time.NewTicker(500*time.Millisecond)
		defer ticker.Stop()
		for erase := ""; ; erase = "\r\x1b[K" {
			select {
			case <-ticker.C:
				_, _ = fmt.Fprintf(terminal, "%s%s (%s)", erase, p.line(), time.Since(start).Truncate(time.Second))
			case <-stop:
				_, _ = io.WriteString(terminal, erase)
				return
			}
		}
	})
	return func() {
		close(stop)
		drawing.Wait()
	}
}

func (p *Progress) line() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.acting {
		return "Asking the engines and Nomad"
	}
	return fmt.Sprintf("At allocation %s: %d done, %d stopping", p.last, p.done, p.stopping)
}

// Package history keeps what every command has changed on this host, and sums it up by allocation.
// Nothing is decided from it, so a history that cannot be written or read stops nothing.
package history

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"reaper/internal/policy"
	"reaper/internal/store"
	"reaper/internal/sweep"
)

// longestText bounds a text that comes from elsewhere, such as an engine's error.
const longestText = 400

// Recorder adds one command's steps to the history.
type Recorder struct {
	// NetworkChanged says when the host's network last began to change. BeginPass needs it.
	NetworkChanged func() time.Time

	command string
	files   store.Store

	mu sync.Mutex
	// failing is set from a failure to write until the next success.
	failing bool
	outages outages
	// counts are those of the history as it was at stamp.
	stamp  string
	counts map[store.Tally]int
}

// NewRecorder makes the recorder of a command, such as "sweep". It opens nothing until it is used.
func NewRecorder(command string, files store.Store) *Recorder {
	return &Recorder{command: command, files: files}
}

// Record adds the step, if it is done and has changed or failed to change something. Of several
// failures to write in a row, it returns only the first.
func (r *Recorder) Record(step sweep.Step) error {
	partOfAnother := step.Namespace != "" || step.Action != step.Item.Action && step.Err == nil && !step.StoppedTask()
	if !step.Done || step.Status() == sweep.Skipped || step.Trivial() || partOfAnother {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.files.AddToHistory(r.change(step, time.Now()))
	repeated := r.failing
	if r.failing = err != nil; repeated {
		return nil
	}
	return err
}

func (r *Recorder) change(step sweep.Step, now time.Time) store.Change {
	item, kind := step.Item, step.Item.Kind.Info()
	noun := cmp.Or(item.Counted, kind.Noun)
	c := store.Change{
		Tally: store.Tally{Command: r.command, Kind: string(item.Kind), Outcome: string(step.Status())},
		Time:  now.UTC(), Alloc: step.Allocation.ID, Job: step.Allocation.Job, Key: item.Key, Name: item.Name,
		Verb: strings.TrimSuffix(strings.TrimSuffix(step.Headline(), " "+noun), " "+kind.Noun), Noun: noun,
		Reason: string(item.Reason), Evidence: shorten(item.Evidence), Freed: step.Freed,
	}
	if step.Err != nil {
		c.Error = shorten(step.Err.Error())
	}
	if step.Status() == sweep.Interrupted {
		c.Verb = "partly removed"
	}
	if repair, ok := item.Subject.(policy.Repair); ok && step.Status() == sweep.Repaired {
		c.Down = r.outages.end(item.Key, repair, now)
	}
	return c
}

func shorten(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "…"
}

// Counts counts all that any command has ever added. It reads the history only if that has changed,
// and returns the last counts if it cannot.
func (r *Recorder) Counts() map[store.Tally]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.files.SettleHistory() // The next call tries again.
	if stamp := r.files.HistoryStamp(); stamp != r.stamp {
		if h, err := r.files.History(); err == nil {
			r.stamp, r.counts = stamp, h.Counts
		}
	}
	return r.counts
}

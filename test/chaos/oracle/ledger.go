package oracle

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// AgentLog is where the agent logs, inside the host.
const AgentLog = "/var/log/nomad.log"

// AgentConfig makes the agent log every step of its allocations' lives, before it takes the step.
const AgentConfig = `
log_level = "trace"
log_json  = true
log_file  = "` + AgentLog + `"
`

// logLine is what the ledger needs from a line of the agent's log.
type logLine struct {
	Module  string `json:"@module"`
	Message string `json:"@message"`
	AllocID string `json:"alloc_id"`
	Task    string `json:"task"`
	Type    string `json:"type"`
	State   string `json:"state"`

	Time time.Time `json:"@timestamp"`
}

// life is an allocation as the client has told it.
type life struct {
	// running holds from the client's setting the allocation up until its tearing it down.
	running bool
	// waiting holds while the client puts its set-up off until an allocation on another node has ended.
	waiting bool
	// held holds from the client's recording the allocation until its deleting the directory.
	held bool
	// refused holds from the client's failing to take the allocation on until its next attempt.
	refused bool
	// collected holds once the client has begun to delete the directory.
	collected bool
	// readopted holds if the client has set it up afresh, after it had once lost it with its state.
	readopted bool
	// setUp is when the client first began to set it up.
	setUp time.Time
	// killFailed is when the client last failed to kill one of its tasks, unless it has given the allocation up since.
	killFailed time.Time
	tasks      map[string]taskLife
}

type taskLife struct {
	dead, killed bool
}

func (l *life) liveTasks() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(l.tasks)), func(name string) bool { return l.tasks[name].dead })
}

func (l *life) wanted() bool {
	return l.running && (len(l.tasks) == 0 || len(l.liveTasks()) > 0)
}

// ledger follows the agent's log. Every question reads the log to its end first.
type ledger struct {
	path string

	mu     sync.Mutex
	ended  map[string]bool // every allocation that a client has begun to tear down
	offset int64
	lives  map[string]*life // since the state was last lost
	setUp  map[string]bool  // every allocation that a client has begun to set up
}

func newLedger(path string) *ledger {
	return &ledger{path: path, lives: map[string]*life{}, setUp: map[string]bool{}, ended: map[string]bool{}}
}

// ask brings the ledger up to date, and runs the function with it locked.
func (l *ledger) ask(read func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.catchUp(); err != nil {
		return fmt.Errorf("read the agent's log: %w", err)
	}
	read()
	return nil
}

func (l *ledger) wanted() ([]string, error) { return l.matching((*life).wanted) }

func (l *ledger) matching(match func(*life) bool) (ids []string, err error) {
	err = l.ask(func() {
		for id, life := range l.lives {
			if match(life) {
				ids = append(ids, id)
			}
		}
	})
	slices.Sort(ids)
	return ids, err
}

// ports returns the port of each wanted allocation that has a listener, unless that has ended.
func (l *ledger) ports() (map[string]int, error) {
	ports := map[string]int{}
	return ports, l.ask(func() {
		for id, life := range l.lives {
			for name, task := range life.tasks {
				if port, listens := portOf(name); listens && !task.dead && life.wanted() {
					ports[id] = port
				}
			}
		}
	})
}

// life returns a copy of what the client has told of an allocation since its state was last lost.
func (l *ledger) life(allocID string) (told life, err error) {
	err = l.ask(func() {
		if known := l.lives[allocID]; known != nil {
			told = *known
			told.tasks = maps.Clone(known.tasks)
		}
	})
	return told, err
}

func (l *ledger) tornDown(allocID string) (ended bool, err error) {
	err = l.ask(func() { ended = l.ended[allocID] })
	return ended, err
}

func (l *ledger) allocations() (count int, err error) {
	err = l.ask(func() { count = len(l.setUp) })
	return count, err
}

func (l *ledger) forget() error { return l.ask(func() { clear(l.lives) }) }

func (l *ledger) catchUp() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		text, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // A line with no end yet is read again next time.
		}
		if err != nil {
			return err
		}
		l.offset += int64(len(text))
		// Other lines use the same keys for other types.
		if line := new(logLine); json.Unmarshal(text, line) == nil && line.AllocID != "" {
			l.apply(line)
		}
	}
}

func (l *ledger) apply(line *logLine) {
	alloc := l.lives[line.AllocID]
	if alloc == nil {
		alloc = &life{tasks: map[string]taskLife{}}
		l.lives[line.AllocID] = alloc
	}
	switch line.Module {
	case "client":
		switch {
		case strings.HasPrefix(line.Message, "found an alloc without any local state"):
			alloc.running, alloc.held, alloc.refused, alloc.killFailed = false, false, false, time.Time{}
		case line.Message == "error restoring alloc", line.Message == "error adding alloc":
			alloc.running, alloc.held, alloc.refused, alloc.killFailed = false, true, true, time.Time{}
		}
	case "client.alloc_migrator":
		alloc.waiting = alloc.waiting || line.Message == "waiting for remote previous alloc to terminate"
	case "client.alloc_runner":
		switch line.Message {
		case "finished pre-run hook":
			alloc.waiting = false
		case "running pre-run hooks":
			if alloc.setUp.IsZero() {
				alloc.setUp, alloc.readopted = line.Time, l.setUp[line.AllocID]
			}
			alloc.running, alloc.held, alloc.refused, l.setUp[line.AllocID] = true, true, false, true
		case "running destroy hooks":
			alloc.collected = true
		case "finished destroy hooks":
			alloc.held = false
		case "running post-run hooks":
			// A client that starts runs these for every finished allocation that it takes on.
			alloc.running, alloc.held, alloc.refused, alloc.killFailed = false, true, false, time.Time{}
			l.ended[line.AllocID] = true
		}
	case "client.alloc_runner.task_runner":
		task := alloc.tasks[line.Task]
		switch line.Message {
		case "failed to kill task":
			alloc.killFailed = line.Time
		case "setting task state":
			task.dead = line.State == "dead"
		case "Task event":
			// After a failed set-up the client kills the task too, with no event of its own.
			task.killed = task.killed || line.Type == "Killing" || line.Type == "Setup Failure"
		}
		alloc.tasks[line.Task] = task
	}
}

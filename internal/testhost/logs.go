package testhost

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Logs returns the last lines of the console, the server's log and the journal, to explain a failure.
func (h *Host) Logs() string {
	if h.dir == "" {
		return ""
	}
	var logs strings.Builder
	for _, name := range []string{"console.log", "server.log"} {
		if text, err := os.ReadFile(filepath.Join(h.dir, name)); err == nil {
			lines := strings.SplitAfter(string(text), "\n")
			fmt.Fprintf(&logs, "--- %s\n%s", name, strings.Join(lines[max(0, len(lines)-8):], ""))
		}
	}
	// The caller's context has often run out by now.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if journal, err := h.Run(ctx, "journalctl", "--no-pager", "--no-hostname", "--lines=40"); err == nil {
		fmt.Fprintf(&logs, "--- journal\n%s\n", journal)
	}
	return logs.String()
}

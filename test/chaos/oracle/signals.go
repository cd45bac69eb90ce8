package oracle

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"reaper/internal/testhost"
)

var (
	// taskCgroup matches the cgroup of a task of exec or raw_exec, with its allocation and its name.
	taskCgroup = regexp.MustCompile(`/nomad\S*/(` + uuid.String() + `)\.(\w+)`)
	// helperFile matches a file that one of Nomad's helpers keeps open, with the same.
	helperFile = regexp.MustCompile(`^` + testhost.AllocDir + `/(?:reaper-saved/)?(` + uuid.String() + `)/(?:alloc/logs/\.?)?(\w+)`)

	helperPrograms = []string{"logmon", "docker_logger", "executor"}
)

// process is what the kernel says of a process.
type process struct {
	args, environment []string
	cgroups           string
	files             []string
}

// readProcess reads a directory under /proc. It reports false for a process that has ended or is ending.
func readProcess(dir string) (process, bool) {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name)) // The arguments tell whether it has ended.
		return string(text)
	}
	p := process{cgroups: read("cgroup"), environment: strings.Split(read("environ"), "\x00")}
	descriptors, _ := filepath.Glob(filepath.Join(dir, "fd/*"))
	for _, descriptor := range descriptors {
		if file, err := os.Readlink(descriptor); err == nil {
			p.files = append(p.files, file)
		}
	}
	// They come last, because an ending process loses them before its files and its cgroups.
	args := read("cmdline")
	p.args = strings.Split(args, "\x00")
	return p, args != ""
}

// owner returns the task that the process is part of, or that it serves as a helper. A process of
// no allocation is a bystander, whatever its environment says and whichever files it has open.
func (p process) owner() (allocID, task string, helper bool) {
	helper = len(p.args) > 1 && filepath.Base(p.args[0]) == "nomad" && slices.Contains(helperPrograms, p.args[1])
	pattern, texts := taskCgroup, []string{p.cgroups}
	if helper {
		pattern, texts = helperFile, p.files
	}
	for _, text := range texts {
		if match := pattern.FindStringSubmatch(text); match != nil {
			return match[1], match[2], helper
		}
	}
	return "", "", false
}

// judgeSignal judges a signal to the process that a directory under /proc describes.
func (o *Oracle) judgeSignal(ctx context.Context, role Role, dir string, signal unix.Signal) error {
	if signal == 0 {
		return nil
	}
	p, alive := readProcess(dir)
	if !alive || slices.Contains(p.environment, shimMark) {
		return nil
	}
	a := act{role: role, step: stepSignal, detail: fmt.Sprintf("%s to %.40q", unix.SignalName(signal), strings.Join(p.args, " "))}
	a.allocID, a.task, a.helper = p.owner()
	return o.judge(ctx, a)
}

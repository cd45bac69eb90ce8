package cli_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"reaper/internal/cli"
	"reaper/internal/config"
)

// The scripts cover what needs no host: usage, bad input and replays. Each line of the form
// "exit CODE reaper ARGS..." runs a command and asserts its exact exit code.
//
// $V1 is a snapshot in format 1, recorded on the test host. It must never be changed: it stands
// for the files that users have kept.
func TestScripts(t *testing.T) {
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("V1", dir+"/testdata/snapshots/v1.json")
			env.Setenv("V2", dir+"/testdata/snapshots/v2.json")
			env.Setenv("EXAMPLE", dir+"/../../examples/snapshot.json")
			env.Setenv("REAPER_ENV_FILE", os.DevNull)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exit": func(ts *testscript.TestScript, _ bool, args []string) {
			variables := map[string]string{}
			for _, name := range append(config.Variables(), "COLUMNS") {
				variables[name] = ts.Getenv(name)
			}
			var stderr strings.Builder
			code := cli.Run(t.Context(), args[2:], cli.Environment{Stdout: ts.Stdout(), Stderr: &stderr, Variables: variables})
			_, _ = ts.Stderr().Write([]byte(stderr.String()))
			if strconv.Itoa(code) != args[0] {
				ts.Fatalf("exit code %d", code)
			}
			if code == 2 && strings.Count(stderr.String(), "\n") != 1 {
				ts.Fatalf("bad usage must get exactly one line")
			}
		}},
	})
}

package host_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

func TestACLsAndMutualTLS(t *testing.T) {
	h := boot(t, testhost.Options{ACL: true, TLS: true})
	_, err := h.Server().Namespaces().Register(&api.Namespace{Name: "payments"}, nil)
	h.must(err)
	job := testhost.Web("ledger", docker, 0)
	job.Namespace = new("payments")
	orphan := h.start(job)[0]
	h.must(h.LoseState(h.ctx))
	live := h.running("ledger")
	token := func(name, namespace string) (path, secret string) {
		secret, err := h.NewToken(h.ctx, name, `namespace "`+namespace+`" { capabilities = ["read-job"] }
			node { policy = "read" }
			agent { policy = "read" }`)
		h.must(err)
		path = "/etc/reaper/" + name + ".token"
		h.write(path, secret+"\n")
		return path, secret
	}
	narrow, _ := token("narrow", "default")
	full, secret := token("full", "*")

	// The servers answer such a token with an empty list, and no sign that they left anything out.
	h.step("a token that cannot read the namespace", func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(incomplete, "--token-file", narrow)
			r.expect(kept("unverified"), orphan, live)
			r.expectFinding("unreadable-allocation", live)
		})
	})
	unheardOf := h.plant(testhost.Seed{Engine: podman}).Name
	h.step("no token", func(h *host) {
		h.changesNothing(func() { h.sweep(incomplete).expect(kept("unverified"), orphan, live, unheardOf) })
		h.expectText("doctor", h.reaper(incomplete, "doctor").Stdout, "token")
	})
	h.step("an unknown token", func(h *host) {
		h.write("/etc/reaper/unknown.token", testhost.NewAllocID())
		h.changesNothing(func() { h.sweep(incomplete, "--token-file=/etc/reaper/unknown.token").expectSourceFailed("nomad") })
	})
	h.step("the wrong authority", func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(incomplete, "--token-file", full, "--ca-cert", testhost.TLSDir+"/cli.pem")
			h.expectText("the error", r.expectSourceFailed("nomad").Error, "certificate")
		})
	})

	h.write(envFile, "REAPER_GRACE=0s\nREAPER_TOKEN_FILE="+full+"\n")
	h.step("nothing that reaper prints has a secret", func(h *host) {
		for _, args := range [][]string{{"snapshot"}, {"doctor"}, {"explain", orphan}, {"sweep", "--dry-run", "--log-level=debug"}} {
			result := h.reaper(complete, args...)
			if output := result.Stdout + result.Stderr; strings.Contains(output, secret) || strings.Contains(output, "PRIVATE KEY") {
				h.t.Errorf("reaper %s printed a secret", args[0])
			}
		}
	})
	h.step("a sweep needs no flag", func(h *host) {
		h.removesOnly([]string{orphan, unheardOf}, func() { h.reaper(complete, "sweep") })
		h.expectGone(orphan)
	})
}

func TestNomadUnreachable(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault func(h *host)
		cause string
	}{
		"the agent is stopped": {func(h *host) { h.must(h.StopAgent(h.ctx)) }, "refused"},
		"the agent hangs":      {func(h *host) { h.signal("nomad", "STOP") }, "deadline|timed out|timeout|no answer"},
		"the servers are down": {func(h *host) { h.must(h.StopServer()) }, "500|servers|deadline|timed out|timeout|no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			h := boot(t, testhost.Options{})
			orphan := h.abandon(testhost.Web("web", docker, 8080))[0]
			test.fault(h)

			h.changesNothing(func() {
				began := time.Now()
				r := h.sweep(incomplete)
				if took := time.Since(began); took > 30*time.Second {
					t.Errorf("it took %s", took)
				}
				r.expect(kept("unverified"), orphan)
				r.expectSourceFailed("nomad")
				h.expectText("standard error", r.stderr, "127.0.0.1:4646")
				if !regexp.MustCompile(test.cause).MatchString(r.stderr) {
					t.Errorf("standard error names no cause like %q:\n%s", test.cause, r.stderr)
				}
			})
		})
	}
}

func TestDamagedStateFile(t *testing.T) {
	h := boot(t, testhost.Options{})
	orphan := h.abandon(testhost.Web("old", docker, 8080))[0]
	live := h.start(testhost.Web("live", docker, 8081))[0]
	// The agent keeps the real file open, whatever takes its name.
	h.shell("cd " + testhost.StateDir + "; mv state.db real.db")

	for name, damage := range map[string]string{
		"missing":       "true",
		"empty":         ": >state.db",
		"truncated":     "head -c 10000 real.db >state.db",
		"garbage":       "yes | head -c 131072 >state.db",
		"garbled pages": "{ head -c 8192 real.db; yes | head -c $(($(stat -c %s real.db) - 8192)); } >state.db",
	} {
		h.step(name, func(h *host) {
			h.shell("cd " + testhost.StateDir + "; rm -f state.db; " + damage)
			h.changesNothing(func() {
				r := h.sweep(incomplete)
				r.expect(kept("unverified"), orphan)
				r.expect(kept("live"), live)
				r.expectSourceFailed("state")
			})
		})
	}
	h.step("force needs whole IDs", func(h *host) {
		h.changesNothing(func() {
			h.reaper(badUsage, "sweep", "--grace=0s", "--force")
			h.reaper(badUsage, "sweep", "--grace=0s", "--force", orphan[:8])
		})
	})
	h.step("force refuses what the servers call live", func(h *host) {
		h.changesNothing(func() { h.sweep(complete, "--force", live).expect(kept("live"), live) })
	})
	h.step("force stands in for the file", func(h *host) {
		h.removesOnly([]string{orphan}, func() { h.sweep(complete, "--force", orphan).expect(removed("forgotten"), orphan) })
		h.expectGone(orphan)
	})
	h.expectServing(8081, live)
}

// A -dev agent keeps no state file, so an allocation's directory is its witness.
func TestDevAgent(t *testing.T) {
	t.Parallel()
	t.Run("with a data directory", func(t *testing.T) {
		h := boot(t, testhost.Options{Dev: true, AgentConfig: `data_dir = "` + testhost.DataDir + `"`})
		live := h.start(testhost.Web("live", docker, 8080))[0]
		housed, homeless := h.plant(testhost.Seed{Engine: docker}), h.plant(testhost.Seed{Engine: podman})
		h.run("rm", "-r", testhost.AllocDir+"/"+allocOf(homeless))

		h.removesOnly([]string{homeless.Name}, func() {
			r := h.sweep(complete)
			r.expect(kept("live"), live)
			r.expect(kept("tracked"), housed.Name)
			r.expect(removed("forgotten"), homeless.Name)
		})
	})
	t.Run("with a temporary one", func(t *testing.T) {
		h := boot(t, testhost.Options{Dev: true})
		live := h.start(testhost.Web("live", docker, 8080))[0]

		h.changesNothing(func() { h.sweep(complete).expect(kept("live"), live) })
	})
}

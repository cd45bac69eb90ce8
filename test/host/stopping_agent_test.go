package host_test

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"reaper/internal/testhost"
)

// answer is a reply of the agent's, kept whole.
type answer struct {
	status int
	header http.Header
	body   string
}

// sweepMeetsAStoppingAgent gives a sweep what a stopping agent really says of the node's allocations.
// The agent says it for some milliseconds only, so the answers are recorded and then served.
func (h *host) sweepMeetsAStoppingAgent(allocs []string) {
	node, err := h.NodeID(h.ctx)
	h.must(err)
	list := "/v1/node/" + node + "/allocations"
	paths := []string{list}
	for _, alloc := range allocs {
		paths = append(paths, "/v1/allocation/"+alloc)
	}
	agent := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return h.Dial(ctx, strings.TrimPrefix(h.AgentURL(), "http://"))
	}}

	var answers map[string]answer
	h.await("a stopping agent to deny every allocation", func() error {
		if answers, err = h.answersWhileStopping(agent, paths); err != nil {
			return err
		}
		denied := answers[list].status == http.StatusOK && strings.TrimSpace(answers[list].body) == "[]"
		for _, path := range paths[1:] {
			denied = denied && answers[path].status == http.StatusNotFound
		}
		return unless(denied, "it said something else")
	})

	var lists, lookups atomic.Int32
	proxy := &httputil.ReverseProxy{Transport: agent, Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "agent" }}
	h.must(h.ServeSocket("/opt/stopping.sock", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorded, found := answers[r.URL.Path]
		switch {
		case !found:
			proxy.ServeHTTP(w, r)
			return
		case r.URL.Path == list:
			lists.Add(1)
		default:
			lookups.Add(1)
		}
		maps.Copy(w.Header(), recorded.header)
		w.WriteHeader(recorded.status)
		_, _ = io.WriteString(w, recorded.body)
	})))
	h.changesNothing(func() {
		r := h.sweep(incomplete, "--nomad-addr=unix:///opt/stopping.sock")
		r.expectSourceFailed("nomad")
		r.expect(kept("unverified"), allocs...)
	})
	if lists.Load() == 0 {
		h.t.Errorf("the sweep never met the empty list, and made %d look-ups", lookups.Load())
	}
}

// answersWhileStopping sends a blocking query for each path, and restarts the agent under them.
func (h *host) answersWhileStopping(agent http.RoundTripper, paths []string) (map[string]answer, error) {
	var (
		queries errgroup.Group
		sent    sync.WaitGroup
		mu      sync.Mutex
		answers = map[string]answer{}
	)
	for _, path := range paths {
		sent.Add(1)
		done := sync.OnceFunc(sent.Done)
		queries.Go(func() error {
			defer done()
			ctx := httptrace.WithClientTrace(h.ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { done() }})
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+path+"?index=999999999", nil)
			if err != nil {
				return err
			}
			response, err := agent.RoundTrip(request)
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			body, err := io.ReadAll(response.Body)
			mu.Lock()
			defer mu.Unlock()
			answers[path] = answer{response.StatusCode, response.Header, string(body)}
			return err
		})
	}
	sent.Wait()
	if err := h.StopAgent(h.ctx); err != nil {
		return nil, testhost.GiveUp(err)
	}
	err := queries.Wait()
	if err := h.StartAgent(h.ctx); err != nil {
		return nil, testhost.GiveUp(err)
	}
	return answers, err
}

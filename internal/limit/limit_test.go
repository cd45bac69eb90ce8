package limit_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"reaper/internal/limit"
)

func TestReadTextDropsTheByteOrderMark(t *testing.T) {
	for _, saved := range []string{"a=1", "\xef\xbb\xbfa=1", "\xff\xfea\x00=\x001\x00"} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := limit.ReadText(path, limit.SmallFile); string(got) != "a=1" || err != nil {
			t.Errorf("%q reads as %q, %v", saved, got, err)
		}
	}
}

func TestReadTextRefusesAnEndlessFile(t *testing.T) {
	if _, err := limit.ReadText("/dev/zero", limit.SmallFile); err == nil || err.Error() != "read /dev/zero: larger than the limit of 1 MiB" {
		t.Error(err)
	}
}

func TestReadTextDoesNotWaitForAWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := limit.ReadText(path, limit.SmallFile); len(got) != 0 || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTransportRefusesAHugeReply(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/declared" {
			w.Header().Set("Content-Length", "999999999999")
		}
		for block := make([]byte, 1<<20); ; {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	client := http.Client{Transport: limit.Transport{Transport: &http.Transport{}}}
	for _, path := range []string{"/declared", "/endless"} {
		response, err := client.Get(server.URL + path)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "larger than the limit of 256 MiB") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

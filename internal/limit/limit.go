// Package limit reads files and HTTP replies up to a stated size, and refuses what is larger.
// It also refuses JSON that is too deep or has too many parts.
package limit

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Size is a number of bytes.
type Size int64

// The limits, each far above anything real.
const (
	// SmallFile covers agent configuration files, reaper.env, token files and CNI cache entries.
	SmallFile Size = 1 << 20
	// Snapshot covers a file for --from.
	Snapshot Size = 64 << 20
	// Reply covers one reply from Nomad or an engine.
	Reply Size = 256 << 20
)

func (s Size) String() string { return fmt.Sprintf("%d MiB", s>>20) }

func (s Size) exceeded() error { return fmt.Errorf("larger than the limit of %s", s) }

// ReadText reads a text file as UTF-8, without its byte order mark.
func ReadText(path string, size Size) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO that has no writer would never return.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(transform.NewReader(&bounded{file, size, size}, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return text, nil
}

// Transport cuts off every reply that is larger than Reply.
type Transport struct{ *http.Transport }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.ContentLength > int64(Reply) {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the reply is %w", Reply.exceeded())
	}
	response.Body = &bounded{response.Body, Reply, Reply}
	return response, nil
}

// bounded fails past its limit, where io.LimitReader would pass a cut-off input for a whole one.
type bounded struct {
	io.ReadCloser
	size, left Size
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= Size(n); b.left < 0 {
		return 0, b.size.exceeded()
	}
	return n, err
}

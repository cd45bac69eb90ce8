// Package state reads a Nomad client's state directory: its node ID, and which allocations it
// tracks.
//
// It never takes the lock on state.db, because an agent that cannot get that lock fails to start.
// It reads a private, nameless copy instead. Any doubt about the file is an error, never "the
// client tracks nothing".
package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"go.etcd.io/bbolt"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// schema is the version of the layout that Nomad 1.5 to 2.0 write.
const schema = "3"

// File is the path of state.db in a client's state directory.
func File(dir string) string { return filepath.Join(dir, "state.db") }

// NodeID reads the client's node ID.
func NodeID(dir string) (string, error) {
	path := filepath.Join(dir, "client-id")
	text, err := limit.ReadText(path, limit.SmallFile)
	if err != nil {
		return "", fmt.Errorf("read the node ID: %w", err)
	}
	id := strings.ToLower(strings.TrimSpace(string(text)))
	// The API takes a shortened ID for a prefix, and would list other nodes' allocations.
	if _, ok := inventory.ParseAllocID(id); !ok {
		return "", fmt.Errorf("%s does not hold a node ID", path)
	}
	return id, nil
}

// State is what the client has recorded.
type State struct {
	// Tracked holds each allocation from before its first container until after its last.
	Tracked map[inventory.AllocID]bool
	// Meta is the node metadata set through the API. A key that was unset there is empty.
	Meta map[string]string
}

// Read reads a consistent copy of the state file in dir.
func Read(ctx context.Context, dir string) (State, error) {
	private, pageSize, err := copyOf(ctx, File(dir))
	if err != nil {
		return State{}, err
	}
	defer func() { _ = private.Close() }()
	state, err := database{private, pageSize}.read()
	if err != nil {
		return State{}, fmt.Errorf("the file is damaged or of an unknown kind: %w", err)
	}
	return state, nil
}

// database is a copy of state.db.
type database struct {
	file     *os.File
	pageSize int64
}

func (d database) read() (state State, err error) {
	// bbolt trusts its file: a damaged page is a panic, or a fault in the mapped memory.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			state, err = State{}, errors.New("a page is unreadable")
		}
	}()
	info, err := d.file.Stat()
	if err != nil {
		return State{}, err
	}
	db, err := bbolt.Open("copy", 0, &bbolt.Options{ReadOnly: true, OpenFile: func(string, int, os.FileMode) (*os.File, error) {
		return d.file, nil
	}})
	if err != nil {
		return State{}, err
	}
	defer func() { _ = db.Close() }()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("it is truncated")
		}
		state, err = d.decode(tx)
		return err
	})
	return state, err
}

func (d database) decode(tx *bbolt.Tx) (State, error) {
	root := tx.Cursor().Bucket()
	if err := d.checkTree(root); err != nil {
		return State{}, err
	}
	// The allocations bucket is absent until the first allocation arrives. Walking the names
	// tells that apart from a name that damage has changed.
	buckets := map[string]*bbolt.Bucket{}
	err := root.ForEach(func(name, _ []byte) error {
		bucket := root.Bucket(name)
		if bucket == nil || bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return errors.New("a bucket is unreadable")
		}
		buckets[string(name)] = bucket
		return d.checkTree(bucket)
	})
	if err != nil {
		return State{}, err
	}
	if meta := buckets["meta"]; meta == nil || string(meta.Get([]byte("version"))) != schema {
		return State{}, errors.New("its schema is not version " + schema)
	}

	state := State{Tracked: map[inventory.AllocID]bool{}}
	if bucket := buckets["nodemeta"]; bucket != nil {
		if encoded := bucket.Get([]byte("meta")); encoded != nil {
			if codec.NewDecoderBytes(encoded, &codec.MsgpackHandle{}).Decode(&state.Meta) != nil {
				return State{}, errors.New("the node metadata is unreadable")
			}
		}
	}
	if bucket := buckets["allocations"]; bucket != nil {
		err = bucket.ForEach(func(key, _ []byte) error {
			id, ok := inventory.ParseAllocID(string(key[:min(len(key), inventory.AllocIDLength+1)]))
			if !ok {
				return errors.New("an allocation's key is unreadable")
			}
			state.Tracked[id] = true
			return nil
		})
	}
	return state, err
}

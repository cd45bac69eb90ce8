package state_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/nomad/state"
)

const pageSize = 4096

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// open makes a state file as a client would, with allocations 0 to count-1, and holds its lock.
func open(tb testing.TB, count int) (*bbolt.DB, string) {
	tb.Helper()
	dir := tb.TempDir()
	db, err := bbolt.Open(state.File(dir), 0o600, &bbolt.Options{NoSync: true, PageSize: pageSize, Timeout: time.Second})
	must(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	must(tb, db.Update(func(tx *bbolt.Tx) error {
		put(tb, tx, "meta", "version", "3")
		// MessagePack for {"reaper.paused": "true", "unset": nil}.
		put(tb, tx, "nodemeta", "meta", "\x82\xadreaper.paused\xa4true\xa5unset\xc0")
		for n := range count {
			track(tb, tx, sample.ID(n))
		}
		return nil
	}))
	return db, dir
}

func put(tb testing.TB, tx *bbolt.Tx, name, key, value string) {
	bucket, err := tx.CreateBucketIfNotExists([]byte(name))
	must(tb, err)
	must(tb, bucket.Put([]byte(key), []byte(value)))
}

func track(tb testing.TB, tx *bbolt.Tx, id inventory.AllocID) {
	all, err := tx.CreateBucketIfNotExists([]byte("allocations"))
	must(tb, err)
	bucket, err := all.CreateBucket([]byte(id))
	must(tb, err)
	must(tb, bucket.Put([]byte("alloc"), bytes.Repeat([]byte("x"), 200)))
}

func image(tb testing.TB, count int) []byte {
	_, dir := open(tb, count)
	content, err := os.ReadFile(state.File(dir))
	must(tb, err)
	return content
}

func readImage(t *testing.T, dir string, content []byte) (state.State, error) {
	must(t, os.WriteFile(state.File(dir), content, 0o600))
	return state.Read(t.Context(), dir)
}

func TestReadsAFileWhoseLockIsHeldAndLeavesNoCopy(t *testing.T) {
	for _, count := range []int{0, 1, 300} {
		_, dir := open(t, count)
		scratch := t.TempDir()
		t.Setenv("TMPDIR", scratch)
		got, err := state.Read(t.Context(), dir)
		must(t, err)
		unset, overridden := got.Meta["unset"]
		if len(got.Tracked) != count || got.Tracked[sample.ID(count)] || got.Meta["reaper.paused"] != "true" || unset != "" || !overridden {
			t.Errorf("with %d allocations: %+v", count, got)
		}
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestReadsWithNoTemporaryDirectory(t *testing.T) {
	_, dir := open(t, 1)
	t.Setenv("TMPDIR", "/nonexistent")
	if got, err := state.Read(t.Context(), dir); !got.Tracked[sample.ID(0)] {
		t.Error(got, err)
	}
}

func TestEveryReadUnderChurnIsOfOneCommit(t *testing.T) {
	const count = 400
	db, dir := open(t, count)
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := count; ; n++ {
			select {
			case <-stop:
				return
			default:
			}
			if n%8 == 0 {
				time.Sleep(2 * time.Millisecond)
			}
			_ = db.Update(func(tx *bbolt.Tx) error {
				track(t, tx, sample.ID(n))
				return tx.Bucket([]byte("allocations")).DeleteBucket([]byte(sample.ID(n - count)))
			})
		}
	})
	defer writer.Wait()
	defer close(stop)
	for range 300 {
		if got, err := state.Read(t.Context(), dir); err != nil || len(got.Tracked) != count {
			t.Fatalf("saw %d allocations, %v", len(got.Tracked), err)
		}
	}
}

func TestDoubtIsAnError(t *testing.T) {
	whole := image(t, 300)
	changed := func(change func([]byte)) []byte {
		content := bytes.Clone(whole)
		change(content)
		return content
	}
	replace := func(old, with string) []byte { return bytes.ReplaceAll(whole, []byte(old), []byte(with)) }
	pages := func(flags byte, change func(page []byte)) []byte {
		return changed(func(content []byte) {
			for at := 2 * pageSize; at < len(content); at += pageSize {
				if content[at+8] == flags {
					change(content[at:])
				}
			}
		})
	}
	inlineMeta := bytes.Index(whole, []byte("version3")) - 32 // A page header and one element come first.
	for name, content := range map[string][]byte{
		"empty":                       {},
		"text":                        bytes.Repeat([]byte("not a database\n"), 1000),
		"only its meta pages":         whole[:2*pageSize],
		"cut in the middle":           whole[:10*pageSize],
		"the first meta page damaged": changed(func(b []byte) { b[40]++ }),
		"the second damaged":          changed(func(b []byte) { b[pageSize+40]++ }),
		"its pages zeroed":            changed(func(b []byte) { clear(b[2*pageSize:]) }),
		"a later schema":              replace("version3", "version4"),
		"a bucket's name damaged":     replace("allocations", "alloc\x00tions"),
		"an allocation's key damaged": replace(string(sample.ID(7)), "\xff"+string(sample.ID(7))[1:]),
		"its metadata damaged":        replace("\x82\xadreaper", "\xc1\xadreaper"),
		"a page that leads to itself": pages(1, func(page []byte) { copy(page[24:32], page[:8]) }),
		"a branch emptied":            pages(1, func(page []byte) { binary.NativeEndian.PutUint16(page[10:], 0) }),
		"an inline loop":              changed(func(b []byte) { b[inlineMeta+8] = 1; clear(b[inlineMeta+16 : inlineMeta+32]) }),
	} {
		if got, err := readImage(t, t.TempDir(), content); err == nil {
			t.Errorf("%s: read %d allocations", name, len(got.Tracked))
		}
	}
	if _, err := state.Read(t.Context(), t.TempDir()); !os.IsNotExist(err) {
		t.Errorf("missing: %v", err)
	}
}

// Losing a whole sector is how files really break.
func TestALostSectorNeverHidesAnAllocation(t *testing.T) {
	const count, sector = 100, 512
	whole, dir, random := image(t, count), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for at := 0; at < len(whole); at += sector {
		content := bytes.Clone(whole)
		for i := range sector {
			content[at+i] = byte(random.UintN(256) * uint(at/sector%2))
		}
		if got, err := readImage(t, dir, content); err == nil && len(got.Tracked) != count {
			t.Fatalf("without the sector at %d, it tracks %d", at, len(got.Tracked))
		}
	}
}

func TestNodeID(t *testing.T) {
	for content, want := range map[string]string{sample.NodeID: sample.NodeID, "AAAAAAAA" + sample.NodeID[8:] + "\r\n": "aaaaaaaa" + sample.NodeID[8:], "99999999": "", "": ""} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "client-id"), []byte(content), 0o600))
		if got, err := state.NodeID(dir); got != want || (err == nil) == (want == "") {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

// FuzzRead overwrites part of a sound file, since random bytes would never get past the checksums.
func FuzzRead(f *testing.F) {
	whole, dir := image(f, 40), f.TempDir()
	for at := 2 * pageSize; at < 12*pageSize; at += pageSize {
		f.Add(uint32(at+8), []byte{1, 0, 1, 0})
		f.Add(uint32(at+16), bytes.Repeat([]byte{0xff}, 16))
	}
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		content := bytes.Clone(whole)
		copy(content[int(at)%len(content):], patch)
		got, err := readImage(t, dir, content)
		if (err == nil) != (got.Tracked != nil) {
			t.Errorf("got %+v with the error %v", got, err)
		}
	})
}

package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	copyAttempts = 100
	// damagedAttempts allows for catching a meta page in the middle of a write.
	damagedAttempts = 3
)

// copyOf copies a bbolt file that its owner may be writing to. A commit never changes a page that
// the last commit uses, and ends by writing a meta page. So the copy is whole if both meta pages
// read the same after it as before.
func copyOf(ctx context.Context, path string) (private *os.File, pageSize int64, err error) {
	source, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = source.Close() }()

	for attempt, damaged := 0, 0; attempt < copyAttempts && ctx.Err() == nil; attempt++ {
		before, pageSize, err := readMetas(source)
		if err != nil {
			if damaged++; damaged == damagedAttempts {
				return nil, 0, fmt.Errorf("the file is damaged or of an unknown kind: %w", err)
			}
			time.Sleep(time.Millisecond)
			continue
		}
		private, err := copyToFirst(source, temporaryFile, memoryFile)
		if err != nil {
			return nil, 0, fmt.Errorf("copy the file into %s or into memory: %w", os.TempDir(), err)
		}
		if after, _, err := readMetas(source); err == nil && bytes.Equal(before, after) {
			return private, pageSize, nil
		}
		_ = private.Close()
	}
	return nil, 0, errors.New("the agent changed the file during every attempt to copy it")
}

// temporaryFile creates a file that no path leads to, since the state holds secrets.
func temporaryFile() (*os.File, error) {
	return os.OpenFile(os.TempDir(), os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
}

// memoryFile is for early in a boot, or a full disk, when memory may be all there is.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "state"), nil
}

// copyToFirst copies source into the first of the files that can be created and takes all of it.
func copyToFirst(source *os.File, creators ...func() (*os.File, error)) (private *os.File, err error) {
	for _, create := range creators {
		if private, err = create(); err != nil {
			continue
		}
		if _, err = source.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(private, source)
		}
		if err == nil {
			return private, nil
		}
		_ = private.Close()
	}
	return nil, err
}

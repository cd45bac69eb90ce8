package state

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"slices"

	"go.etcd.io/bbolt"
)

// The parts of bbolt's file format that must be checked before bbolt can be trusted with a file.
const (
	pageHeaderSize = 16
	pageFlagsAt    = 8
	pageCountAt    = 10
	branchPage     = 0x01
	leafPage       = 0x02
	elementSize    = 16
	elementChildAt = 8

	metaPageSizeAt = pageHeaderSize + 8
	metaChecksumAt = pageHeaderSize + 56
	metaEnd        = metaChecksumAt + 8
)

// readMetas returns both meta pages and the page size. Both must be sound: given one, bbolt would
// quietly fall back to the commit before, which may lack the newest allocation.
func readMetas(file io.ReaderAt) ([]byte, int64, error) {
	metas := make([]byte, 2*metaEnd)
	var pageSize int64
	for meta := range slices.Chunk(metas, metaEnd) {
		if _, err := file.ReadAt(meta, pageSize); err != nil {
			return nil, 0, errors.New("it is truncated")
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[pageHeaderSize:metaChecksumAt])
		if pageSize = int64(binary.NativeEndian.Uint32(meta[metaPageSizeAt:])); pageSize < metaEnd ||
			sum.Sum64() != binary.NativeEndian.Uint64(meta[metaChecksumAt:]) {
			return nil, 0, errors.New("a meta page fails its checksum")
		}
	}
	return metas, pageSize, nil
}

// checkTree makes sure that a bucket's pages form a tree. bbolt would follow a loop until the
// stack or the memory ran out, and there is no recovering from either.
func (d database) checkTree(bucket *bbolt.Bucket) error {
	errPages := errors.New("a bucket's pages are damaged")
	if bucket.Root() == 0 {
		if bucket.Stats().InlineBucketInuse == 0 { // Counted only for a leaf.
			return errPages
		}
		return nil
	}
	root := uint64(bucket.Root())
	seen := map[uint64]bool{}
	header := make([]byte, pageHeaderSize)
	for queue := []uint64{root}; len(queue) > 0; queue = queue[1:] {
		page := queue[0]
		at := int64(page) * d.pageSize
		if _, err := d.file.ReadAt(header, at); err != nil || seen[page] || binary.NativeEndian.Uint64(header) != page {
			return errPages
		}
		seen[page] = true
		flags, count := binary.NativeEndian.Uint16(header[pageFlagsAt:]), binary.NativeEndian.Uint16(header[pageCountAt:])
		// bbolt frees an empty page, and keeps an empty bucket inline.
		if count == 0 || flags != leafPage && flags != branchPage {
			return errPages
		}
		if flags == leafPage {
			continue
		}
		elements := make([]byte, int(count)*elementSize)
		if _, err := d.file.ReadAt(elements, at+pageHeaderSize); err != nil {
			return errPages
		}
		for element := range slices.Chunk(elements, elementSize) {
			queue = append(queue, binary.NativeEndian.Uint64(element[elementChildAt:]))
		}
	}
	return nil
}

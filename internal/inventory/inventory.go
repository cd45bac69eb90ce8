// Package inventory is the vocabulary that the rest of reaper shares: containers, allocations,
// networks, and the snapshot that holds them. It also decides whose a container is.
//
// Everything here is plain data, and every zero value means "not known". A field that could not
// be read is therefore never mistaken for an answer.
package inventory

import "errors"

// ErrGone is what an attempt to change something returns when someone else has removed it first.
var ErrGone = errors.New("it was already gone")

// ErrUndone is what a repair returns that was made and then taken back.
var ErrUndone = errors.New("the repair was undone")

// Fact is a yes-or-no answer that may be missing.
type Fact string

// The values of a Fact.
const (
	Unknown Fact = ""
	Yes     Fact = "yes"
	No      Fact = "no"
)

// FactOf turns an answer that was obtained into a Fact.
func FactOf(answer bool) Fact {
	if answer {
		return Yes
	}
	return No
}

// Short cuts a container, allocation or node ID to the eight characters that people read.
func Short[ID ~string](id ID) string {
	return string(id[:min(len(id), 8)])
}

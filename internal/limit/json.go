package limit

import "fmt"

// The limits on a document's shape. A few bytes of text can decode into a large struct, so a limit
// on size alone does not bound memory.
const (
	// Depth is how deep objects, blocks and lists may nest.
	Depth = 32
	// Entries is how many objects and list elements a JSON document may have, taken together.
	Entries = 500_000
	// Keys is how many different keys a JSON document may have.
	Keys = 100_000
)

// The refusals, which read as the end of a sentence such as "the file is ...".
var (
	ErrTooDeep        = fmt.Errorf("nested deeper than the limit of %d levels", Depth)
	errTooManyEntries = fmt.Errorf("over the limit of %d objects and list elements", Entries)
	errTooManyKeys    = fmt.Errorf("over the limit of %d different keys", Keys)
)

// CheckJSON refuses a document that is past Depth, Entries or Keys. It leaves the syntax to the
// decoder, and its errors never quote the text.
//
// Elements and keys count whatever their values are, because the decoder makes room for a whole
// struct even where it finds null or a number.
func CheckJSON(text []byte) error {
	var open []byte // The brackets that are not closed yet.
	var previous byte
	keys, entries := map[string]bool{}, 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c <= ' ' {
			continue
		}
		inList := len(open) > 0 && open[len(open)-1] == '['
		first := previous == '[' || previous == '{' || previous == ','
		previous = c
		if startsElement := inList && first && c != ']'; startsElement || c == '{' {
			entries++
		}
		switch c {
		case '{', '[':
			open = append(open, c)
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		case '"':
			end := closingQuote(text, i)
			if isKey := first && !inList; isKey && !keys[string(text[i:end])] {
				keys[string(text[i:end])] = true
			}
			i = end
		}
		switch {
		case len(open) > Depth:
			return ErrTooDeep
		case entries > Entries:
			return errTooManyEntries
		case len(keys) > Keys:
			return errTooManyKeys
		}
	}
	return nil
}

// closingQuote finds the end of the string that opens at start, or else the end of the text.
func closingQuote(text []byte, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return len(text)
}

package agentconfig

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	hclscanner "github.com/hashicorp/hcl/hcl/scanner"
	hcltoken "github.com/hashicorp/hcl/hcl/token"
	jsonscanner "github.com/hashicorp/hcl/json/scanner"
	jsontoken "github.com/hashicorp/hcl/json/token"

	"reaper/internal/limit"
)

const (
	maxTokens  = 100_000
	maxKeySize = 1024
)

// checkShape refuses a file that would cost the HCL 1 parser too much. The parser recurses at each
// bracket, and in JSON it repeats a key for everything below it. The check uses the parser's own
// scanners, so that the two agree on what is a string or a comment.
func checkShape(text []byte) error {
	// The scanners report a NUL as the end of the file, and the parser reads on past it.
	if bytes.IndexByte(text, 0) >= 0 {
		return errUnknownFormat
	}
	var count, depth int
	var previous string
	var names []string // Those since the last punctuation mark.
	tooLong := func(name string) bool { return len(name) > maxKeySize+len(`""`) }
	for token := range tokens(text) {
		if token == ":" && slices.ContainsFunc(names, tooLong) {
			return fmt.Errorf("has a key longer than the limit of %d bytes", maxKeySize)
		}
		switch token {
		case "{", "[":
			depth, names = depth+1, nil
		case "}", "]":
			// The parser lets "a = }" pass, and stays in the block.
			if previous != "=" {
				depth = max(depth-1, 0)
			}
			names = nil
		case "=", ":", ",":
			names = nil
		default:
			names = append(names, token)
		}
		if depth > limit.Depth || len(names) > limit.Depth { // A label is short for a level.
			return fmt.Errorf("is %w", limit.ErrTooDeep)
		}
		if count++; count > maxTokens {
			return fmt.Errorf("is over the limit of %d names, values and punctuation marks", maxTokens)
		}
		previous = token
	}
	return nil
}

// isJSON tells the formats apart as the parser does.
func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// tokens yields the text of each token but the comments. Syntax errors are left to the parser.
func tokens(text []byte) iter.Seq[string] {
	if isJSON(text) {
		scanner := jsonscanner.New(text)
		scanner.Error = func(jsontoken.Pos, string) {}
		return func(yield func(string) bool) {
			for token := scanner.Scan(); token.Type != jsontoken.EOF; token = scanner.Scan() {
				if !yield(token.Text) {
					return
				}
			}
		}
	}
	scanner := hclscanner.New(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))) // As the parser does.
	scanner.Error = func(hcltoken.Pos, string) {}
	return func(yield func(string) bool) {
		for token := scanner.Scan(); token.Type != hcltoken.EOF; token = scanner.Scan() {
			if token.Type != hcltoken.COMMENT && !yield(token.Text) {
				return
			}
		}
	}
}

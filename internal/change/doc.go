// Package change is the only package that changes the host. It decides nothing: each operation
// is handed what was judged, checks that it still finds the same thing, and then acts.
package change

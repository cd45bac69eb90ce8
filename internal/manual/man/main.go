// Command man writes reaper's man pages into the directory that it is given.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"reaper/internal/manual"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: man DIRECTORY")
	}
	if err := os.MkdirAll(os.Args[1], 0o755); err != nil {
		log.Fatal(err)
	}
	if err := doc.GenManTree(manual.Root(), &doc.GenManHeader{Section: "1", Source: "reaper", Manual: "reaper manual"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

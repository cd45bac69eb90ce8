// Command missing prints one line if this machine cannot run every host test, and says what it lacks.
package main

import (
	"context"
	"fmt"

	"reaper/internal/testhost"
)

func main() {
	if err := testhost.Check(context.Background(), testhost.Options{}); err != nil {
		fmt.Printf("The host tests were left out, since %v.\n", err)
	} else if err := testhost.CheckPodmanDriver(); err != nil {
		fmt.Printf("Host tests that need the Podman driver or another version of Nomad were left out, since %v.\n", err)
	}
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"reaper/internal/testhost"
)

const (
	releasedCommit = "e4ef35b"
	// The versions only have to differ, and be in this order.
	releasedVersion = "0.1.0"
	currentVersion  = "0.1.1"

	currentDeb = workDir + "/reaper.deb"

	// buildDeb runs in a source tree, and leaves version $1 in the file $2.
	buildDeb = `VERSION=$1 ARCHES=amd64 FORMATS=deb DIST=` + workDir + `/dist packaging/build
		mv ` + workDir + `/dist/reaper*.deb "$2"`
)

// buildCurrentDeb packages the working tree as currentDeb.
func buildCurrentDeb(ctx context.Context) error {
	repository, err := testhost.RepoFile(ctx, ".")
	if err != nil {
		return err
	}
	fmt.Println("Building the package of the working tree.")
	if err := runScript(ctx, repository, buildDeb, currentVersion, currentDeb); err != nil {
		return fmt.Errorf("packaging/build: %w", err)
	}
	return nil
}

// releasedDeb returns the package of releasedCommit, as that commit's own packaging/build makes it.
func releasedDeb(ctx context.Context) (string, error) {
	const name = "reaper.deb"
	dir, err := cached("released", releasedCommit, func(dir string) error {
		repository, err := testhost.RepoFile(ctx, ".")
		if err != nil {
			return err
		}
		const export = `git archive --prefix=source/ --output="$2/source.tar" "$1"; tar -C "$2" -xf "$2/source.tar"`
		if err := runScript(ctx, repository, export, releasedCommit, workDir); err != nil {
			return fmt.Errorf("export commit %s, which needs a clone with the whole history: %w", releasedCommit, err)
		}
		if err := runScript(ctx, workDir+"/source", buildDeb, releasedVersion, filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("packaging/build of commit %s: %w", releasedCommit, err)
		}
		return nil
	})
	return filepath.Join(dir, name), err
}

// install installs a package in the guest. As in an unattended upgrade, it fails if dpkg asks a question.
func (g *guest) install(ctx context.Context, deb string) error {
	file, err := os.Open(deb)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = g.feed(ctx, file, "cat >/tmp/reaper.deb; dpkg --install /tmp/reaper.deb </dev/null")
	return err
}

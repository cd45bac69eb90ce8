package oracle

import (
	"testing"
	"testing/fstest"
)

func TestPauseNamespaceIsReadFromDockersFiles(t *testing.T) {
	config := func(name, namespace string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(`{"Name":"/` + name + `","NetworkSettings":{"SandboxKey":"` + namespace + `"}}`)}
	}
	containers := fstest.MapFS{
		"a/config.v2.json": config("web-"+testID, "/var/run/docker/netns/task"),
		"b/config.v2.json": config("nomad_init_"+testID, "/var/run/docker/netns/pause"),
	}
	for allocID, want := range map[string]string{testID: "/var/run/docker/netns/pause", "another": ""} {
		if got, err := pauseNamespace(containers, allocID); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", allocID, got, err, want)
		}
	}
}

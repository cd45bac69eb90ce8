package cgroup

import (
	"slices"
	"testing"
)

func TestNestedFollowsTheCallersGroups(t *testing.T) {
	got := nested("3:cpu,cpuacct:/\n1:name=systemd:/user.slice\n0::/a:b\n", "host")
	want := []Group{
		{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/host"},
		{"name=systemd", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/systemd/user.slice/host"},
		{"", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/unified/a:b/host"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailureOfKVMIsToldFromTheGuestsOwnOutput(t *testing.T) {
	for text, want := range map[string]bool{
		"KVM internal error. Suberror: 1\nemulation failure\n":                         true,
		"KVM: entry failed, hardware error 0x80000021\n":                               true,
		"qemu-system-x86_64: -accel kvm: failed to initialize kvm: Invalid argument\n": true,
		"[    0.000000] Hypervisor detected: KVM\r\nguest login: ":                     false,
		"": false,
	} {
		console := filepath.Join(t.TempDir(), "console.log")
		if err := os.WriteFile(console, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := kvmFailure(console); errors.Is(err, errKVM) != want {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

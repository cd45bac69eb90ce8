package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

// accelerator is QEMU's name for a way to run the guest's code.
type accelerator string

const (
	kvm       accelerator = "kvm"
	emulation accelerator = "tcg"
)

// errKVM means that /dev/kvm opens and cannot run the guest, as on some nested machines.
var errKVM = errors.New("KVM cannot run the guest")

// kvmComplaint matches what QEMU prints when KVM gives up. After the first two, QEMU stays up with the guest halted.
var kvmComplaint = regexp.MustCompile(`(?m)(KVM internal error|KVM: entry failed|kvm run failed|failed to initialize kvm)[^\r\n]*`)

func fastestAccelerator() accelerator {
	if unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		return kvm
	}
	return emulation
}

func (a accelerator) args() []string {
	if a == kvm {
		return []string{"-accel", "kvm"}
	}
	// With -icount the clock of a busy guest counts instructions. On real time, a slow guest spends
	// itself on timers, and misses the deadlines of Nomad, systemd and reaper.
	return []string{"-accel", "tcg", "-icount", "shift=0"}
}

// kvmFailure returns errKVM, with QEMU's words, if the console's log shows that KVM has given up.
func kvmFailure(console string) error {
	text, _ := os.ReadFile(console) // A log that cannot be read shows nothing.
	if complaint := kvmComplaint.Find(text); complaint != nil {
		return fmt.Errorf("%w: %s", errKVM, complaint)
	}
	return nil
}

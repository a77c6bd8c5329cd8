package doctor

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

const exposeCPU = "Use a newer CPU, or have the hypervisor pass the host's features through (QEMU: -cpu host)."

func probeSSE42() Check {
	if !cpu.X86.HasSSE42 {
		return missing(errors.New("cpuid does not list it"), exposeCPU)
	}
	return works("cpuid lists it")
}

func probeXSAVE() Check {
	if !cpu.X86.HasOSXSAVE {
		return missing(errors.New("cpuid does not list it as enabled"), exposeCPU+" Boot without noxsave.")
	}
	return works("cpuid lists it as enabled")
}

// probeFSGSBASE asks the kernel, because cpuid lists the instructions even
// where the kernel has left them off.
func probeFSGSBASE() Check {
	const atHWCAP2, hasFSGSBASE = 26, 1 << 1
	capabilities, err := auxiliaryValue(atHWCAP2)
	switch {
	case err != nil:
		return untested(err, "Look for fsgsbase in /proc/cpuinfo.")
	case capabilities&hasFSGSBASE == 0:
		return missing(errors.New("AT_HWCAP2 does not list it"), exposeCPU+" Boot without nofsgsbase.")
	}
	return works("AT_HWCAP2 lists it")
}

// auxiliaryValue returns an entry of the auxiliary vector, or 0 if there is none.
func auxiliaryValue(tag uintptr) (uintptr, error) {
	vector, err := unix.Auxv()
	if err != nil {
		return 0, fmt.Errorf("read the auxiliary vector: %w", err)
	}
	for _, entry := range vector {
		if entry[0] == tag {
			return entry[1], nil
		}
	}
	return 0, nil
}

const clockSourcePath = "/sys/devices/system/clocksource/clocksource0/current_clocksource"

func probeClock() Check {
	const atSysinfoEhdr = 33
	if vdso, err := auxiliaryValue(atSysinfoEhdr); err == nil && vdso == 0 {
		return missing(errors.New("the kernel maps no vDSO"), "Boot without vdso=0.")
	}
	source, err := os.ReadFile(clockSourcePath)
	if err != nil {
		return untested(err, "Mount /sys to see the clock source.")
	}
	return judgeClockSource(strings.TrimSpace(string(source)))
}

func judgeClockSource(source string) Check {
	switch source {
	case "tsc", "tsc-early", "kvm-clock", "hyperv_clocksource_tsc_page":
		return works("the clock source is %s", source)
	}
	return missing(fmt.Errorf("the clock source is %s", source),
		"If the kernel offers tsc or kvm-clock, write that to "+clockSourcePath+".")
}

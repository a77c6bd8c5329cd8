package doctor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

type version struct{ major, minor int }

var oldestKernel = version{5, 15}

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

func (v version) before(w version) bool {
	return v.major < w.major || v.major == w.major && v.minor < w.minor
}

// parseRelease reads the start of a release such as "6.1.0-18-amd64".
func parseRelease(release string) (version, error) {
	var v version
	if _, err := fmt.Sscanf(release, "%d.%d", &v.major, &v.minor); err != nil {
		return version{}, fmt.Errorf("kernel release %q: %w", release, err)
	}
	return v, nil
}

func runningKernel() (version, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return version{}, fmt.Errorf("uname: %w", err)
	}
	return parseRelease(unix.ByteSliceToString(name.Release[:]))
}

func probeKernel() Check {
	running, err := runningKernel()
	switch {
	case err != nil:
		return untested(err, fmt.Sprintf("See that `uname -r` says %s or later.", oldestKernel))
	case running.before(oldestKernel):
		return missing(fmt.Errorf("this is Linux %s", running), fmt.Sprintf("Upgrade to Linux %s or later.", oldestKernel))
	}
	return works("this is Linux %s", running)
}

// A facility is a part of the kernel's interface, described well enough to
// explain why using it failed.
type facility struct {
	calls  string  // what a seccomp profile must allow
	since  version // the first kernel to have it
	option string  // the build option that it depends on, if any
}

// failed turns the error from a facility into a check.
func (f facility) failed(err error) Check {
	running, versionErr := runningKernel()
	if versionErr != nil {
		running = oldestKernel
	}
	// A filter may deny this question too, and then it exists. Only a kernel
	// without seccomp answers EINVAL.
	mode, modeErr := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	filtered := mode == unix.SECCOMP_MODE_FILTER || modeErr != nil && !errors.Is(modeErr, unix.EINVAL)
	return f.explain(err, running, filtered)
}

func (f facility) explain(err error, running version, filtered bool) Check {
	allow := fmt.Sprintf("allow %s in the profile of this container or service", f.calls)
	denied := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
	// Profiles often answer ENOSYS, so that callers fall back as on an old kernel.
	unknown := errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EINVAL)

	switch {
	case !denied && !unknown:
		return untested(err, "Check the limits on memory, open files and pending signals, then run the checks again.")
	case running.before(f.since):
		return missing(err, fmt.Sprintf("The kernel lacks it: upgrade to Linux %s or later.", oldestKernel))
	case filtered && (denied || f.option == ""):
		return missing(err, fmt.Sprintf("A seccomp profile denies it: %s.", allow))
	case filtered:
		return missing(err, fmt.Sprintf("A seccomp profile may be hiding it: %s. Otherwise use a kernel built with %s.", allow, f.option))
	case denied:
		return missing(err, fmt.Sprintf("A security module denies it: allow %s in the SELinux or AppArmor policy.", f.calls))
	case f.option != "":
		return missing(err, fmt.Sprintf("The kernel lacks it: use one built with %s.", f.option))
	}
	return missing(err, "The kernel lacks it despite its version, as an emulated one may: use a real Linux kernel.")
}

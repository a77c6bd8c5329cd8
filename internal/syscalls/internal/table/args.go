package table

import "slices"

// Arguments through which nothing is logged.
var (
	integer  = as(AsInt)
	unsigned = as(AsUint)
	long     = as(AsLong)
	size     = as(AsSize)
	flags    = as(AsHex)
	word     = as(AsHexLong)
	pointer  = as(AsPointer)
	mode     = as(AsMode)
	selector = as(AsSelector)
	fd       = as(AsInt)
	pid      = as(AsInt)
	id       = as(AsInt)
	dirFD    = as(AsDirFD)
	atFlags  = as(AsAtFlags)
	msgFlags = as(AsMessageFlags)
	clock    = as(AsClock)
	signal   = as(AsSignal)
)

// Arguments whose kind implies their layout.
var (
	path        = Arg{Kind: String, Format: AsPath}
	text        = Arg{Kind: String, Format: AsText}
	sendMsg     = Arg{Kind: SendMsg, Format: AsMessage}
	receiveMsg  = Arg{Kind: ReceiveMsg, Format: AsMessage}
	sigmask     = sized(Sigmask, sigset, 0)
	sigmaskPair = Arg{Kind: SigmaskPair}
)

// A cType is a type of the kernel's interface, with its size on x86-64.
type cType struct {
	name   string
	size   uint16
	format Format
}

var (
	cByte  = cType{"char", 1, AsData}
	cInt   = cType{"int", 4, AsInts}
	cLong  = cType{"long", 8, AsLongs}
	fdPair = cType{"int[2]", 8, AsInts}

	// Elements of buffers that are measured in bytes.
	cpuSetByte = cType{"char", 1, AsFDSet}
	sigsetByte = cType{"char", 1, AsSigset}
	nameByte   = cType{"char", 1, AsName}
	opaqueByte = cType{"char", 1, AsPointer}

	address      = cType{"void *", 8, AsPointer}
	cachestat    = cType{"__u64[5]", 40, AsPointer}
	capData      = cType{"struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]", 24, AsPointer}
	capHeader    = cType{"struct __user_cap_header_struct", 8, AsPointer}
	delegation   = cType{"__u32[2]", 8, AsPointer}
	epollEvent   = cType{"struct epoll_event", 12, AsEpollEvent}
	flock        = cType{"struct flock", 32, AsFlock}
	fsLabel      = cType{"char[FSLABEL_MAX]", 256, AsName}
	fsxattr      = cType{"struct fsxattr", 28, AsPointer}
	ifconf       = cType{"struct ifconf", 16, AsPointer}
	ifreq        = cType{"struct ifreq", 40, AsPointer}
	iovec        = cType{"struct { void *base; unsigned long length; }", 16, AsPointer}
	itimerspec   = cType{"struct __kernel_itimerspec", 32, AsItimerspec}
	itimerval    = cType{"struct itimerval", 32, AsItimerval}
	mqAttr       = cType{"struct mq_attr", 64, AsPointer}
	msginfo      = cType{"struct msginfo", 32, AsPointer}
	msqidDS      = cType{"struct msqid64_ds", 120, AsPointer}
	notifSizes   = cType{"struct seccomp_notif_sizes", 6, AsPointer}
	ownerEx      = cType{"struct f_owner_ex", 8, AsInts}
	pollFD       = cType{"struct pollfd", 8, AsPollFD}
	rlimit       = cType{"struct rlimit64", 16, AsRlimit}
	rusage       = cType{"struct rusage", 144, AsPointer}
	schedAttr    = cType{"char[SCHED_ATTR_SIZE_VER0]", 48, AsPointer}
	semidDS      = cType{"struct semid64_ds", 104, AsPointer}
	seminfo      = cType{"struct seminfo", 40, AsPointer}
	serialStruct = cType{"struct serial_struct", 72, AsPointer}
	shmidDS      = cType{"struct shmid64_ds", 112, AsPointer}
	shmLimits    = cType{"struct shminfo64", 72, AsPointer}
	shmUsage     = cType{"struct shm_info", 48, AsPointer}
	sigaction    = cType{"struct sigaction", 32, AsSigaction}
	siginfo      = cType{"siginfo_t", 128, AsPointer}
	sigset       = cType{"sigset_t", 8, AsSigset}
	stack        = cType{"stack_t", 24, AsStack}
	stat         = cType{"struct stat", 144, AsStat}
	statfs       = cType{"struct statfs", 120, AsPointer}
	statx        = cType{"struct statx", 256, AsStatx}
	sysinfo      = cType{"struct sysinfo", 112, AsPointer}
	taskName     = cType{"char[16]", 16, AsName}
	termio       = cType{"struct termio", 18, AsPointer}
	termios      = cType{"struct termios", 36, AsPointer}
	termios2     = cType{"struct termios2", 44, AsPointer}
	timespec     = cType{"struct __kernel_timespec", 16, AsTimespec}
	timespecPair = cType{"struct __kernel_timespec[2]", 32, AsTimespec}
	timeval      = cType{"struct __kernel_old_timeval", 16, AsTimeval}
	timevalPair  = cType{"struct __kernel_old_timeval[2]", 32, AsTimeval}
	timex        = cType{"struct __kernel_timex", 208, AsPointer}
	timezone     = cType{"struct timezone", 8, AsPointer}
	tms          = cType{"struct tms", 32, AsPointer}
	uidPair      = cType{"__kernel_uid32_t[2]", 8, AsInts}
	ustat        = cType{"struct { __kernel_daddr_t free; unsigned long inodes; char name[6], pack[6]; }", 32, AsPointer}
	userRegs     = cType{"unsigned long[27]", 216, AsPointer}
	utsname      = cType{"struct new_utsname", 390, AsUtsname}
	waitStatus   = cType{"int", 4, AsWaitStatus}
	winsize      = cType{"struct winsize", 8, AsWinsize}
)

func as(f Format) Arg { return Arg{Format: f} }

func opaque(arity int) []Arg { return slices.Repeat([]Arg{word}, arity) }

func sized(k Kind, t cType, count uint8) Arg {
	return Arg{Kind: k, Count: count, Size: t.size, CType: t.name, Format: t.format}
}

func counted(k Kind, count uint8, f Format) Arg { return Arg{Kind: k, Count: count, Format: f} }

func in(t cType) Arg                     { return sized(In, t, 0) }
func out(t cType) Arg                    { return sized(Out, t, 0) }
func outArray(t cType, count uint8) Arg  { return sized(OutArray, t, count) }
func outResult(t cType, count uint8) Arg { return sized(OutResult, t, count) }

func send(count uint8) Arg       { return counted(Send, count, AsData) }
func sendIOV(count uint8) Arg    { return counted(SendIOV, count, AsVector) }
func receive(count uint8) Arg    { return outResult(cByte, count) }
func receiveIOV(count uint8) Arg { return counted(ReceiveIOV, count, AsVector) }
func inAddress(count uint8) Arg  { return counted(InSized, count, AsSockaddr) }
func outAddress(count uint8) Arg { return counted(OutSocklen, count, AsSockaddr) }
func inData(count uint8) Arg     { return counted(InSized, count, AsData) }

func fdSet(name string) Arg { return counted(OutBits, 0, AsFDSet).updated(name) }
func timeout(t cType) Arg   { return out(t).updated("left") }

func (a Arg) updated(name string) Arg {
	a.Updated = name
	return a
}

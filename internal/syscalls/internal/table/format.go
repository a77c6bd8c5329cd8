package table

// Format says how an argument or a result is printed.
type Format uint8

// Formats of the value itself.
const (
	AsPointer Format = iota
	AsInt
	AsUint
	AsLong
	AsSize
	AsHex
	AsHexLong
	AsMode
	AsSelector
	AsAccessFlags
	AsAccessMode
	AsAdvice
	AsAtFlags
	AsClock
	AsCloneFlags
	AsCreationMode // a mode that counts only if the flags before it create a file
	AsDirFD
	AsEpollFlags
	AsEpollOp
	AsEventFDFlags
	AsFamily
	AsFDFlags
	AsFileFlags
	AsFutexOp
	AsLockOp
	AsMapFlags
	AsMessageFlags
	AsOpenFlags
	AsProtection
	AsProtocol
	AsRandomFlags
	AsRemapFlags
	AsResource
	AsShutdown
	AsSignal
	AsSigprocmaskHow
	AsSocketFlags
	AsSocketLevel
	AsSocketOption
	AsSocketType
	AsTimerFlags
	AsUnlinkFlags
	AsWaitOptions
	AsWhence
)

// Formats of the memory that the value points to.
const (
	AsData Format = AsWhence + 1 + iota
	AsEpollEvent
	AsFDSet
	AsFlock
	AsInts
	AsItimerspec
	AsItimerval
	AsLongs
	AsMessage
	AsName // text in a buffer, up to the first NUL
	AsOptionValue
	AsPath
	AsPollFD
	AsRlimit
	AsSigaction
	AsSigset
	AsSockaddr
	AsStack
	AsStat
	AsStatx
	AsText
	AsTimespec
	AsTimeval
	AsUtsname
	AsVector
	AsWaitStatus
	AsWinsize
)

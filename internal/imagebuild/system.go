package imagebuild

import (
	"fmt"
	"os"
)

// AppUser is the ordinary user that every image has. It is in digits so that Kubernetes can tell that it
// is not root.
const AppUser = "1000:1000"

const (
	appID   = 1000
	appHome = "/home/app"

	defaultPath  = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	certificates = "/etc/ssl/certs/ca-certificates.crt"
)

// addSystemFiles adds what any program may take for granted. The files with names of users and hosts are
// written anew, since this machine's are nobody else's business.
func (l *layer) addSystemFiles() {
	for _, dir := range []string{"/tmp", "/var/tmp", "/run", "/proc", "/sys", "/dev", appHome} {
		l.put(dir, entry{isDir: true})
	}
	l.write("/etc/passwd", fmt.Sprintf("root:x:0:0::/:/bin/sh\napp:x:%d:%[1]d::%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", appID, appHome))
	l.write("/etc/group", fmt.Sprintf("root:x:0:\napp:x:%d:\nnogroup:x:65534:\n", appID))
	l.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	l.write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	l.write("/etc/resolv.conf", "")
}

// addSystemData adds the certificates, time zones and tables that a function's libraries look for.
func (l *layer) addSystemData() {
	for _, bundle := range []string{certificates, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(bundle); err == nil {
			l.copy(certificates, bundle, nil)
			break
		}
	}
	l.mirror("/usr/share/zoneinfo", func(name string) bool { return name == "posix" || name == "right" || name == "localtime" })
	for _, name := range []string{"/etc/services", "/etc/protocols", "/etc/mime.types"} {
		l.mirror(name, nil)
	}
}

// Package e2eplatform tests `reprise up` and the shim, with the real containerd, runc and CNI plugins.
//
// As root, the tests run in PID, mount and network namespaces of their own, which have no route out. When
// they are over, the run fails if a process, a mount, an interface or a cgroup is left.
package e2eplatform

package testserver

import (
	"os"
	"syscall"
)

const nobody = 65534

// unprivileged returns the attributes of a server that dies with the test. PostgreSQL
// refuses to run as root, so root runs it as nobody, and gives it dir.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attr, nil
	}
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attr, os.Chown(dir, nobody, nobody)
}

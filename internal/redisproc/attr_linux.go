package redisproc

import "syscall"

// childAttr makes the server die with its parent, and keeps it out of the
// terminal's process group so that it still answers while the parent cleans up
// after Ctrl-C.
func childAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

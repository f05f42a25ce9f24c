//go:build !linux

package redisproc

import "syscall"

// childAttr leaves the server in its parent's process group: with no
// parent-death signal here, Ctrl-C is what stops the server of an aborted test.
func childAttr() *syscall.SysProcAttr { return nil }

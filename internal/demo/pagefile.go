package demo

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// PageFile is a place for the HTML report. What is there stays until a whole page can replace it.
type PageFile struct {
	path string
	old  fs.FileInfo // nil if there is no file yet
}

// CheckPageFile finds out before a run whether its page can be saved at path. It leaves nothing behind.
// trace is the run's input, or empty.
func CheckPageFile(path, trace string) (*PageFile, error) {
	if path == "-" {
		return nil, errors.New("standard output has the text report; name a file")
	}
	p := &PageFile{path: path}
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, withoutPath(err)
	case old.IsDir():
		return nil, errors.New("it is a directory")
	case !old.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	default:
		if input, err := os.Stat(trace); err == nil && os.SameFile(old, input) {
			return nil, errors.New("it is the trace")
		}
		// A rename would replace a read-only file, or a link in place of its target.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, withoutPath(err)
		}
		_ = f.Close() // Nothing was written.
		if p.path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, withoutPath(err)
		}
		p.old = old
	}
	draft, err := p.draft()
	if err != nil {
		return nil, err
	}
	return p, errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// Save writes the report's page.
func (p *PageFile) Save(report *Report) error {
	draft, err := p.draft()
	if err != nil {
		return err
	}
	if p.old != nil {
		_ = draft.Chmod(p.old.Mode().Perm()) // Some file systems have no modes.
	}
	if err = errors.Join(report.WriteHTML(draft), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), p.path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return nil
}

// draft creates a file beside the page. Unlike os.CreateTemp, it lets the umask choose who may read it.
func (p *PageFile) draft() (*os.File, error) {
	dir, _ := filepath.Split(p.path)
	f, err := os.OpenFile(dir+".larder-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write in its directory: %w", withoutPath(err))
	}
	return f, nil
}

// withoutPath drops a name that the user has either been told or never gave.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

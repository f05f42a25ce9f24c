package main

import (
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar on a terminal, and one line for each step elsewhere. A
// failure to draw it is no reason to stop the work.
type progress struct {
	w        io.Writer
	terminal bool
	counted  bool                     // a count is on the terminal's line
	bar      *progressbar.ProgressBar // nil until the first step on a terminal
}

func newProgress(w io.Writer) *progress {
	file, ok := w.(*os.File)
	return &progress{w: w, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

// step announces the work that follows the done steps.
func (p *progress) step(done, total int, label string) {
	if !p.terminal {
		fmt.Fprintf(p.w, "[%d/%d] %s\n", done+1, total, label)
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.w),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(24),
		)
	}
	p.bar.Describe(fmt.Sprintf("%-16s", label))
	_ = p.bar.Set(done)
}

// count reports work whose total is not known. It comes before any step.
func (p *progress) count(done int, label string) {
	end := "\n"
	if p.terminal {
		end, p.counted = "\r", true
	}
	fmt.Fprintf(p.w, "%s %s%s", humanize.Comma(int64(done)), label, end)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	} else if p.counted {
		fmt.Fprintf(p.w, "%40s\r", "")
	}
}

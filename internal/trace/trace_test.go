package trace

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func keys(r io.Reader) ([]string, error) {
	var all []string
	for request, err := range Read(r) {
		if err != nil {
			return all, err
		}
		all = append(all, request.Key)
	}
	return all, nil
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFilesAsPeopleSaveThemGiveTheSameKeys(t *testing.T) {
	want := []string{"7", "é b", "7"}
	for name, text := range map[string]string{
		"clean":            "7\né b\n7\n",
		"no final newline": "7\né b\n7",
		"CRLF":             "7\r\né b\r\n7\r\n",
		"CR":               "7\ré b\r7\r",
		"blank lines":      "\n7\n\n \t\né b\n7\n\n",
		"padded":           " 7\t\né b \n7\n",
		"UTF-8 mark":       "\xef\xbb\xbf7\né b\n7\n",
		"UTF-16":           "\xff\xfe7\x00\n\x00\xe9\x00 \x00b\x00\n\x007\x00",
	} {
		t.Run(name, func(t *testing.T) {
			for _, file := range []string{text, gzipped(t, text)} {
				for _, r := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
					if got, err := keys(r); err != nil || !slices.Equal(got, want) {
						t.Errorf("%q gave %q, %v; want %q", file, got, err, want)
					}
				}
			}
		})
	}
}

func TestKeysThatAreNotUTF8StayDistinct(t *testing.T) {
	want := []string{"caf\xe9", "caf\xe8"}
	if got, err := keys(strings.NewReader(strings.Join(want, "\n"))); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	whole := gzipped(t, "1\n2\n")
	for want, file := range map[string]string{
		"line 3 has a NUL byte":        "1\r\n\r\nPK\x03\x04\x00",
		"line 2 is longer than 64 KiB": "1\n" + strings.Repeat("x", maxKey+1),
		"damaged gzip header":          whole[:4],
		"unexpected EOF":               whole[:len(whole)-4],
	} {
		if _, err := keys(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALineCutShortIsNotAKey(t *testing.T) {
	got, err := keys(io.MultiReader(strings.NewReader("123\n12"), iotest.ErrReader(io.ErrClosedPipe)))
	if !errors.Is(err, io.ErrClosedPipe) || !slices.Equal(got, []string{"123"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadStopsWithItsCaller(t *testing.T) {
	file := strings.NewReader(strings.Repeat("key\n", 1<<20))
	for _, err := range Read(file) {
		if err != nil {
			t.Fatal(err)
		}
		break
	}
	if read := file.Size() - int64(file.Len()); read > maxKey {
		t.Errorf("read %d bytes for one key", read)
	}
}

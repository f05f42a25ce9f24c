package operator

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// maxDepth keeps the walk's stack and the indentation small. A deeper value is shown as bytes.
const maxDepth = 200

var errUnreadable = errors.New("not MessagePack that can be shown")

// Value is a stored value in readable form. Redis does not record the codec, so the encoding is a guess.
type Value struct {
	// Encoding is "msgpack", "json" or "bytes".
	Encoding string `json:"encoding"`
	// JSON is the whole value, if it could be read and fits the limit. Otherwise Text stands for it.
	JSON      json.RawMessage `json:"json,omitempty"`
	Text      string          `json:"text,omitempty"`
	Truncated bool            `json:"truncated"`
}

func readValue(data []byte, limit int) *Value {
	v := &Value{Encoding: "msgpack"}
	text, rest, err := appendMsgpack(nil, data, 0, limit)
	isMsgpack, isJSON := err == nil && len(rest) == 0, json.Valid(data) && utf8.Valid(data)
	switch {
	case isMsgpack && isJSON: // a single digit
		return &Value{Encoding: "bytes", Text: fmt.Sprintf("%s as MessagePack, or %s as JSON", text, data)}
	case isJSON:
		var compact bytes.Buffer
		_ = json.Compact(&compact, data) // It is valid.
		v.Encoding, text = "json", compact.Bytes()
	case !isMsgpack:
		shown := min(len(data), limit/4)
		return &Value{Encoding: "bytes", Text: strings.TrimSuffix(hex.Dump(data[:shown]), "\n"), Truncated: shown < len(data)}
	}
	if v.Truncated = len(text) > limit; v.Truncated {
		v.Text = strings.ToValidUTF8(string(text[:limit]), "")
	} else {
		v.JSON = text
	}
	return v
}

// Lines returns the value for a person to read. They are not escaped yet.
func (v *Value) Lines() []string {
	if v.JSON == nil {
		return strings.Split(v.Text, "\n")
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, v.JSON, "", "  "); err != nil || indented.Len() > 8*len(v.JSON) {
		return []string{string(v.JSON)}
	}
	return strings.Split(indented.String(), "\n")
}

// appendMsgpack appends the first value in data as JSON. msgp's own converter refuses keys that are not strings, and writes NaN bare.
// Once out is longer than limit, the rest is only checked, and out is no longer valid JSON.
func appendMsgpack(out, data []byte, depth, limit int) (_, rest []byte, err error) {
	switch kind := msgp.NextType(data); kind {
	case msgp.MapType, msgp.ArrayType:
		return appendContainer(out, data, kind == msgp.MapType, depth+1, limit)
	case msgp.ExtensionType, msgp.Complex64Type, msgp.Complex128Type, msgp.TimeType:
		if t, rest, err := msgp.ReadTimeUTCBytes(data); err == nil {
			return appendString(out, t.Format(time.RFC3339Nano)), rest, nil
		}
		label := msgp.RawExtension{Type: 1} // The default codec's name for the type in an any.
		rest, err = msgp.ReadExtensionBytes(data, &label)
		return appendString(out, "type "+clip(string(label.Data), limit)), rest, err
	case msgp.InvalidType:
		return nil, nil, errUnreadable
	}
	scalar, rest, err := msgp.ReadIntfBytes(data)
	switch v := scalar.(type) {
	case nil:
		return append(out, "null"...), rest, err
	case string:
		return appendString(out, clip(v, limit)), rest, err
	case []byte:
		text := clip(string(v), limit)
		if Escape(text) != text {
			text = "0x" + hex.EncodeToString(v[:len(text)])
		}
		return appendString(out, text), rest, err
	case float32:
		return appendFloat(out, float64(v), 32), rest, err
	case float64:
		return appendFloat(out, v, 64), rest, err
	}
	return fmt.Append(out, scalar), rest, err
}

func appendContainer(out, data []byte, isMap bool, depth, limit int) (_, rest []byte, err error) {
	readHeader, brackets := msgp.ReadArrayHeaderBytes, "[]"
	if isMap {
		readHeader, brackets = msgp.ReadMapHeaderBytes, "{}"
	}
	n, data, err := readHeader(data)
	if err != nil || depth > maxDepth {
		return nil, nil, errUnreadable
	}
	out = append(out, brackets[0])
	for i := range n {
		if len(out) > limit {
			if data, err = msgp.Skip(data); err == nil && isMap {
				data, err = msgp.Skip(data)
			}
			if err != nil {
				return nil, nil, err
			}
			continue
		}
		if i > 0 {
			out = append(out, ',')
		}
		if isMap {
			var key []byte
			if key, data, err = appendMsgpack(nil, data, depth, limit); err != nil {
				return nil, nil, err
			}
			if key[0] != '"' {
				// Quoting a key's own quotes would double its length at each level of keys within keys.
				key = appendString(nil, strings.NewReplacer(`"`, "'", `\`, "/").Replace(string(key)))
			}
			out = append(append(out, key...), ':')
		}
		if out, data, err = appendMsgpack(out, data, depth, limit); err != nil {
			return nil, nil, err
		}
	}
	return append(out, brackets[1]), data, nil
}

// clip ends text at the first character that begins past limit.
func clip(text string, limit int) string {
	for i := range text {
		if i > limit {
			return text[:i]
		}
	}
	return text
}

func appendFloat(out []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return appendString(out, fmt.Sprint(f))
	}
	return strconv.AppendFloat(out, f, 'g', -1, bits)
}

func appendString(out []byte, s string) []byte {
	buffer := bytes.NewBuffer(out)
	_ = WriteJSON(buffer, Text(s)) // Neither a string nor a buffer can fail.
	return buffer.Bytes()[:buffer.Len()-1]
}

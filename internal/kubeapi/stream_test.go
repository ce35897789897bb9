package kubeapi

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzACutStreamIsNeverComplete(f *testing.F) {
	f.Add([]byte("\x0a\x01t\x12\x08\x0a\x00\x12\x01a\x12\x01b"))
	f.Fuzz(func(t *testing.T, fields []byte) {
		list := append([]byte(protobufPrefix), fields...)
		split := func(list []byte) (unread int, complete bool) {
			source := bytes.NewReader(list)
			body := bufio.NewReader(source)
			complete = splitList(body, func([]byte) bool { return true })
			return source.Len() + body.Buffered(), complete
		}
		if unread, complete := split(list); complete {
			_, complete = split(list[:len(list)-unread-1])
			require.False(t, complete)
		}
	})
}

package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
)

const (
	formatVersion = 2
	// maxLine is far above what etcd stores in one object.
	maxLine = 32 << 20
)

// line is one line of a file.
type line struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
	SHA256  string          `json:"sha256"`
}

// Action is what was about to happen to a saved object.
type Action string

const (
	// Deleted and Patched are for an object that a pipeline matched.
	Deleted Action = "delete"
	// Patched includes scaling.
	Patched Action = "patch"
	// Cascaded is for a dependant of such an object. It may have survived.
	Cascaded Action = "cascade"
	// cancelled takes back the object's last record in the run.
	cancelled Action = "cancel"
)

// header is the part of a record that is never encrypted.
type header struct {
	cleanup.Ref
	Resource    cleanup.Resource `json:"resource"`
	Action      Action           `json:"action"`
	Time        time.Time        `json:"time"`
	Cause       types.UID        `json:"cause,omitempty"`
	Cluster     string           `json:"cluster,omitempty"`
	Subresource string           `json:"subresource,omitempty"`

	// Version 1 has none of these.
	Origin  cleanup.Origin `json:"origin,omitzero"`
	Context string         `json:"context,omitempty"`
	Task    string         `json:"task,omitempty"`
	Step    string         `json:"step,omitempty"`
	Reason  string         `json:"reason,omitempty"`
	// PartOf is the object that stands for this one too, as a Helm release's record does.
	PartOf types.UID `json:"partOf,omitempty"`
	// Retained is true for a volume whose data was to be kept.
	Retained bool `json:"retained,omitempty"`
}

// record is a write that was about to be sent.
type record struct {
	header
	plainContent
	sealedContent
}

type content struct {
	Object *unstructured.Unstructured
	Patch  json.RawMessage
}

// plainContent is a content that is encoded or decoded in one go. An Unstructured would parse its JSON again.
type plainContent struct {
	Object fields.Map      `json:"object,omitempty"`
	Patch  json.RawMessage `json:"patch,omitempty"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// encodeTo replaces a buffer's text by the record's line.
func (r record) encodeTo(line *bytes.Buffer) error {
	line.Reset()
	start, _ := fmt.Fprintf(line, `{"version":%d,"record":`, formatVersion)
	if err := json.NewEncoder(line).Encode(r); err != nil {
		return err
	}
	line.Truncate(line.Len() - len("\n"))
	fmt.Fprintf(line, `,"sha256":%q}`+"\n", checksum(line.Bytes()[start:]))
	return nil
}

// namedInLine finds the object that a damaged line was about. A record starts with these fields.
var namedInLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"kind":"(\w{1,99})","namespace":"([\w-]{0,63})","name":"([^"]{1,253})"`)
})

// recordIn returns a line's record, if its checksum holds.
func recordIn(text []byte) (json.RawMessage, error) {
	var l line
	switch err := json.Unmarshal(text, &l); {
	case err == nil && l.Version > formatVersion:
		return nil, fmt.Errorf("it has format version %d, and this program reads up to %d", l.Version, formatVersion)
	case err != nil || l.SHA256 != checksum(l.Record):
		return nil, damaged(text)
	}
	return l.Record, nil
}

func damaged(text []byte) error {
	if parts := namedInLine().FindSubmatch(text); parts != nil {
		return fmt.Errorf("the record of %s is damaged, edited or cut short", cleanup.Ref{Kind: string(parts[1]), Namespace: string(parts[2]), Name: string(parts[3])})
	}
	return errors.New("it is damaged, or not a line of a backup")
}

// decodeHeader does not parse the content, which comes last and is most of a line.
func decodeHeader(text []byte) (h header, how encryption, _ error) {
	data, err := recordIn(text)
	if err != nil {
		return h, how, err
	}
	data, _, plain := bytes.Cut(data, []byte(`,"object":`))
	data, sealed, encrypted := bytes.Cut(data, []byte(`,"encrypted":`))
	if bytes.Contains(sealed, []byte(`,"passphrase":`)) {
		how = byPassphrase
	} else if encrypted {
		how = toRecipients
	}
	if plain || encrypted {
		data = append(data, '}')
	}
	if json.Unmarshal(data, &h) != nil {
		return h, how, damaged(text)
	}
	return h, how, nil
}

// decodeContent is for a line whose header has been decoded.
func decodeContent(text []byte, h header, keys *keyring) (content, error) {
	var l struct {
		Record struct {
			plainContent
			sealedContent
		} `json:"record"`
	}
	if utiljson.Unmarshal(text, &l) != nil {
		return content{}, damaged(text)
	}
	if l.Record.Encrypted != nil {
		data, err := keys.open(l.Record.sealedContent)
		if err != nil {
			return content{}, err
		}
		if utiljson.Unmarshal(data, &l.Record.plainContent) != nil { // the error could quote a Secret
			return content{}, errors.New("its encrypted content is damaged")
		}
	}
	o := &unstructured.Unstructured{Object: l.Record.Object}
	if o.GetName() != h.Name || o.GetNamespace() != h.Namespace || o.GetKind() != h.Kind || o.GetAPIVersion() != h.APIVersion || h.Name == "" {
		return content{}, errors.New("its record holds no object, or another one")
	}
	return content{o, l.Record.Patch}, nil
}

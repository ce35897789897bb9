package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

const (
	formatVersion = 1
	// maxLine is far above what etcd stores in one object.
	maxLine = 32 << 20
)

// line is one line of a file.
type line struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
	SHA256  string          `json:"sha256"`
}

type action string

const (
	deleted action = "delete"
	patched action = "patch"
	// cascaded is a dependant of the record's Cause. It may have survived.
	cascaded action = "cascade"
)

// record is a write that was about to be sent.
type record struct {
	cleanup.Ref
	Resource    cleanup.Resource `json:"resource"`
	Action      action           `json:"action"`
	Time        time.Time        `json:"time"`
	Cause       types.UID        `json:"cause,omitempty"`
	Cluster     string           `json:"cluster,omitempty"`
	Subresource string           `json:"subresource,omitempty"`
	content
	// Encrypted is the content's JSON as an age file, in its place.
	Encrypted []byte `json:"encrypted,omitempty"`
}

type content struct {
	Object *unstructured.Unstructured `json:"object,omitempty"`
	Patch  json.RawMessage            `json:"patch,omitempty"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (r record) encode() ([]byte, error) {
	data, err := json.Marshal(r)
	return fmt.Appendf(nil, `{"version":%d,"record":%s,"sha256":%q}`+"\n", formatVersion, data, checksum(data)), err
}

func (r *record) encrypt(recipients []age.Recipient) error {
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(writer).Encode(r.content), writer.Close())
	r.content, r.Encrypted = content{}, sealed.Bytes()
	return err
}

var errNoIdentity = errors.New("it is encrypted, and no identity was given")

func (r *record) decrypt(identities []age.Identity) error {
	if r.Encrypted != nil && len(identities) == 0 {
		return errNoIdentity
	}
	if r.Encrypted != nil {
		reader, err := age.Decrypt(bytes.NewReader(r.Encrypted), identities...)
		if err != nil {
			return fmt.Errorf("it cannot be decrypted: %w", err)
		}
		if json.NewDecoder(reader).Decode(&r.content) != nil { // the error could quote the Secret
			return errors.New("its encrypted content is damaged")
		}
		r.Encrypted = nil
	}
	if o := r.Object; o == nil || o.GetName() != r.Name || o.GetNamespace() != r.Namespace || o.GetKind() != r.Kind || o.GetAPIVersion() != r.APIVersion {
		return errors.New("its record holds no object, or another one")
	}
	return nil
}

// namedInLine finds the object that a damaged line was about. A record starts with these fields.
var namedInLine = regexp.MustCompile(`"kind":"(\w{1,99})","namespace":"([\w-]{0,63})","name":"([^"]{1,253})"`)

// readRecords returns the whole records of a file, and an error for each of its first other lines.
func readRecords(name string, file io.Reader) (records []record, errs []error) {
	const maxErrors = 100
	lines := bufio.NewScanner(yamltext.UTF8(file))
	lines.Buffer(nil, maxLine)
	number, damaged := 0, 0
	for lines.Scan() {
		number++
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		if r, err := decodeLine(text); err == nil {
			records = append(records, r)
		} else if damaged++; damaged <= maxErrors {
			errs = append(errs, fmt.Errorf("%s, line %d: %w", name, number, err))
		}
	}
	if damaged > maxErrors {
		errs = append(errs, fmt.Errorf("%s: %d more lines are damaged", name, damaged-maxErrors))
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		errs = append(errs, fmt.Errorf("%s: line %d is longer than %d MiB, and the rest was not read", name, number+1, maxLine>>20))
	} else if lines.Err() != nil {
		errs = append(errs, fmt.Errorf("%s: %w", name, lines.Err()))
	}
	return records, errs
}

func decodeLine(text []byte) (r record, _ error) {
	var l line
	err := json.Unmarshal(text, &l)
	if err == nil && l.Version > formatVersion {
		return r, fmt.Errorf("it has format version %d, and this program reads %d", l.Version, formatVersion)
	}
	if err == nil && l.SHA256 == checksum(l.Record) && json.Unmarshal(l.Record, &r) == nil {
		return r, nil
	}
	if parts := namedInLine.FindSubmatch(text); parts != nil {
		return r, fmt.Errorf("the record of %s is damaged, edited or cut short", cleanup.Ref{Kind: string(parts[1]), Namespace: string(parts[2]), Name: string(parts[3])})
	}
	return r, errors.New("it is damaged, or not a line of a backup")
}

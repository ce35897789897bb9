package backup

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"filippo.io/age"
)

// sealedContent takes the place of a plainContent.
type sealedContent struct {
	// Encrypted is the content's JSON as an age file.
	Encrypted []byte `json:"encrypted,omitempty"`
	// Passphrase, if set, is an age file with the passphrase of that one.
	Passphrase []byte `json:"passphrase,omitempty"`
}

type encryption int

const (
	unencrypted encryption = iota
	toRecipients
	byPassphrase
)

const (
	// A key exchange costs more than the rest of a deletion, so after ownExchanges a run's records share one.
	ownExchanges = 100
	// leastWork is enough for a passphrase of 256 random bits.
	leastWork = 1
)

// encrypter is one run's. Its passphrase is only ever written encrypted.
type encrypter struct {
	mu               sync.Mutex
	records          int
	passphrase       *age.ScryptRecipient
	sealedPassphrase []byte
}

// encrypt always gives a Secret an exchange of its own, so that not even the running program can read it back.
func (e *encrypter) encrypt(r *record, recipients []age.Recipient, scratch *bytes.Buffer) error {
	scratch.Reset()
	err := json.NewEncoder(scratch).Encode(r.plainContent)
	if err != nil {
		return err
	}
	if r.plainContent = (plainContent{}); !isCore(r.Ref, "Secret") {
		if recipients, r.Passphrase, err = e.next(recipients); err != nil {
			return err
		}
	}
	r.Encrypted, err = seal(scratch.Bytes(), recipients)
	return err
}

func (e *encrypter) next(recipients []age.Recipient) (_ []age.Recipient, sealedPassphrase []byte, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.records++; e.records <= ownExchanges {
		return recipients, nil, nil
	}
	if e.passphrase == nil {
		text := rand.Text() + rand.Text()
		if e.sealedPassphrase, err = seal([]byte(text), recipients); err != nil {
			return nil, nil, err
		}
		e.passphrase, _ = age.NewScryptRecipient(text) // it is not empty
		e.passphrase.SetWorkFactor(leastWork)
	}
	return []age.Recipient{e.passphrase}, e.sealedPassphrase, nil
}

func (e *encrypter) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.records, e.passphrase, e.sealedPassphrase = 0, nil, nil
}

func seal(data []byte, recipients []age.Recipient) ([]byte, error) {
	const usualHeader = 256
	sealed := bytes.NewBuffer(make([]byte, 0, usualHeader+len(data)))
	writer, err := age.Encrypt(sealed, recipients...)
	if err != nil {
		return nil, err
	}
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return sealed.Bytes(), err
}

func goTogether(recipients []age.Recipient) bool {
	_, err := seal(nil, recipients)
	return err == nil
}

// keyring opens the records of a backup. It is safe for concurrent use.
type keyring struct {
	identities []age.Identity
	// passphrases has the identity in each sealed passphrase that was opened.
	passphrases sync.Map
}

func (k *keyring) open(s sealedContent) ([]byte, error) {
	if s.Passphrase == nil {
		return decrypt(s.Encrypted, k.identities)
	}
	known, _ := k.passphrases.Load(string(s.Passphrase))
	passphrase, isKnown := known.(*age.ScryptIdentity)
	if !isKnown {
		text, err := decrypt(s.Passphrase, k.identities)
		if err != nil {
			return nil, err
		}
		if passphrase, err = age.NewScryptIdentity(string(text)); err != nil {
			return nil, fmt.Errorf("it cannot be decrypted: %w", err)
		}
		passphrase.SetMaxWorkFactor(leastWork)
		k.passphrases.Store(string(s.Passphrase), passphrase)
	}
	return decrypt(s.Encrypted, []age.Identity{passphrase})
}

var errNoKey = errors.New("the backup is encrypted")

func decrypt(sealed []byte, identities []age.Identity) (data []byte, _ error) {
	if len(identities) == 0 {
		return nil, fmt.Errorf("%w: give its private key's file with --identity", errNoKey)
	}
	reader, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if _, otherKey := errors.AsType[*age.NoIdentityMatchError](err); otherKey {
		return nil, fmt.Errorf("%w to another key than that of --identity", errNoKey)
	} else if err == nil {
		data, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be decrypted: %w", err)
	}
	return data, nil
}

package kubeapi

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// distantServer answers after a delay, and notes which encodings it was asked for.
type distantServer struct {
	delay     time.Duration
	encodings []string
}

func (s *distantServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.encodings = append(s.encodings, request.Header.Get("Accept-Encoding"))
	<-time.After(s.delay)
	return httptest.NewRecorder().Result(), nil
}

func TestOnlyANearServerIsSparedCompressing(t *testing.T) {
	for delay, encodings := range map[time.Duration][]string{time.Millisecond: {"", "identity"}, 30 * time.Millisecond: {"", ""}} {
		synctest.Test(t, func(t *testing.T) {
			server := &distantServer{delay: delay}
			transport := newPacedTransport(server, &rest.Config{}, "")
			for range encodings {
				response, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api", nil))
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
			}
			assert.Equal(t, encodings, server.encodings)
		})
	}
}

// Package registry predicts which image name, credentials and mirrors a node will use. It makes
// no request; package probe does.
//
// # Two mechanisms
//
// A [Private] registry changes the image's name in the Pod. A node's [Mirrors] leave the name
// alone and change where the runtime looks for it. They stack in this order: rewrite the name,
// choose credentials for the new name from a [Keyring], then expand its mirrors.
//
// # Air gaps
//
// [ReadManifest] finds the images that a manifest names, [Private.List] says where to copy each,
// and [Manifest.Rewrite] makes the manifest use the copies. [Corrections] overrule the scan.
//
// # Secrets
//
// A [Credential] gives up its password only through [Credential.Login]. No other value or error
// of this package shows one, under any formatting verb.
package registry

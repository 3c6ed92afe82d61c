// Package cloud holds what the providers for AWS, Google Cloud and Azure share.
//
// A provider makes a [Client] for each Fetch, and runs each operation of a vendor's
// SDK through [Call]. The SDK builds the requests and decides when to retry. Call
// makes sure that they end with the context, and returns the response that the
// operation failed on. [Client.Failure] turns that into a keychain.Error which
// holds no secret and reads the same each time.
//
// A machine that has no identity in a cloud is not a failure. Providers pass that
// on as an [Absent] error, which [Result] turns into a note.
package cloud

// Package shimconfig defines the shim's settings.
//
// They are the operator's. So they come in a JSON file that containerd names in a container's runtime
// options (runtimeoptions.v1.Options.ConfigPath), and never in annotations, which tenants can set.
package shimconfig

// Config is the file. Every member may be left out.
type Config struct {
	Home        string `json:"home,omitempty"`  // the data folder
	Store       string `json:"store,omitempty"` // as --store
	Keys        string `json:"keys,omitempty"`  // as --keys
	KeysCommand string `json:"keysCommand,omitempty"`
	// Env is added to the supervisor's environment, for REPRISE_STORE_* and the limits.
	Env []string `json:"env,omitempty"`
	// ObjectStores are the HOST:PORT of the S3 servers whose objects may be logged by version.
	ObjectStores []string `json:"objectStores,omitempty"`
	Runc         string   `json:"runc,omitempty"`     // the program
	RuncRoot     string   `json:"runcRoot,omitempty"` // its state folder

	// Replica is set by a provider, which writes a file for each container.
	Replica *Replica `json:"replica,omitempty"`
}

// Replica describes a container that Reprise's provider runs. Every call to it has an id of the provider's.
type Replica struct {
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Version changes whenever the function does. A crash loop is of one version.
	Version string `json:"version,omitempty"`
	// Image is as it was deployed, and then @ and its digest.
	Image string `json:"image,omitempty"`
	// Rank, from 0 to below 1, places it among the function's replicas. It is recorded if that is
	// below the recorded share.
	Rank float64 `json:"rank"`
	// Timeout is the time after which a call is given up, such as "30s".
	Timeout string `json:"timeout,omitempty"`
	// DispatcherPort is where the record dispatcher listens, which leaves the image's own port to
	// the handler.
	DispatcherPort int `json:"dispatcherPort,omitempty"`
}

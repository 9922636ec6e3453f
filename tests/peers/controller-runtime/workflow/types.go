package workflow

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "examples.wopf.dev", Version: "v1"}

// Workflow is a Workflow of plugins/workflow that has no steps.
type Workflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

// Spec keeps the input, since the whole operator would pass it to Jobs.
type Spec struct {
	Input string `json:"input"`
}

// Status has an empty phase until the Workflow has run.
type Status struct {
	Phase          string           `json:"phase"`
	CompletedSteps int32            `json:"completedSteps"`
	Message        string           `json:"message"`
	StartedAt      metav1.MicroTime `json:"startedAt"`
	FinishedAt     metav1.MicroTime `json:"finishedAt"`
}

// WorkflowList is a page of a list of Workflows.
type WorkflowList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Workflow `json:"items"`
}

func (workflow *Workflow) deepCopyInto(out *Workflow) {
	*out = *workflow
	workflow.ObjectMeta.DeepCopyInto(&out.ObjectMeta)

}

// DeepCopyObject implements runtime.Object.
func (workflow *Workflow) DeepCopyObject() runtime.Object {
	out := &Workflow{}
	workflow.deepCopyInto(out)
	return out
}

// DeepCopyObject implements runtime.Object.
func (list *WorkflowList) DeepCopyObject() runtime.Object {
	out := &WorkflowList{TypeMeta: list.TypeMeta, Items: make([]Workflow, len(list.Items))}
	list.ListMeta.DeepCopyInto(&out.ListMeta)
	for i := range list.Items {
		list.Items[i].deepCopyInto(&out.Items[i])
	}
	return out
}

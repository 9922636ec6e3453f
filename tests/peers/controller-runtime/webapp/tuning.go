package webapp

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// narrow keeps out of the cache the objects that lack the operator's label, and the fields that it never reads.
// Users must then put the label on their settings.
func narrow(options *cache.Options) error {
	labelled, err := labels.Parse(appLabel)
	if err != nil {
		return err
	}
	options.DefaultTransform = strip
	options.ByObject = map[client.Object]cache.ByObject{
		&corev1.ConfigMap{}:  {Label: labelled},
		&corev1.Service{}:    {Label: labelled},
		&appsv1.Deployment{}: {Label: labelled},
	}
	return nil
}

func strip(cached any) (any, error) {
	if object, ok := cached.(client.Object); ok {
		object.SetManagedFields(nil)
		object.SetAnnotations(nil)
	}
	switch object := cached.(type) {
	case *WebApp:
		object.Labels = nil
	case *corev1.Service:
		spec := &object.Spec
		*spec = corev1.ServiceSpec{ClusterIP: spec.ClusterIP, Selector: spec.Selector, Ports: spec.Ports}
	case *appsv1.Deployment:
		spec := &object.Spec
		*spec = appsv1.DeploymentSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template}
		spec.Template.Spec = corev1.PodSpec{Containers: spec.Template.Spec.Containers}
		object.Status = appsv1.DeploymentStatus{ReadyReplicas: object.Status.ReadyReplicas}
	}
	return cached, nil
}

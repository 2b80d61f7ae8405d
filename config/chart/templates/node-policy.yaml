{{- with include "fit.policyVersion" . }}
{{- $me := list $ "node-keeper" }}
# Keeps the CPU figure that the extender published for a node, and its annotations. It runs inside the API
# server, so it cannot be down. extender/admission/node.py is the same rule, and gives the reasons.
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    {{- include "fit.notThePublisher" $ | nindent 4 }}
    - name: has-our-annotations
      expression: >-
        [dyn(object), dyn(oldObject)].exists(node, node != null &&
          {{ include "fit.recordKeys" $ }}.exists(key, node.metadata.?annotations[?key].hasValue()))
  variables:
    # The incoming node and the stored one. A figure that is absent is empty.
    - name: both
      expression: >-
        [dyn(object), oldObject == null ? dyn({}) : dyn(oldObject)].map(node, dyn({
          'allocatable': dyn(node.?status.?allocatable.?cpu.orValue('')),
          'capacity': dyn(node.?status.?capacity.?cpu.orValue('')),
          'record': dyn(node.?metadata.?annotations.orValue({}).transformMap(key, text,
            key in {{ include "fit.recordKeys" $ }}, text))}))
    - name: new
      expression: variables.both[0]
    - name: old
      expression: variables.both[1]
    - name: byKubelet
      expression: "'system:nodes' in request.userInfo.?groups.orValue([])"
    - name: isStatus
      expression: request.?subResource.orValue('') == 'status'
    - name: kubeletOnRaised
      expression: variables.isStatus && variables.byKubelet && size(variables.old.record) > 0
    - name: grown
      expression: >-
        ['allocatable', 'capacity'].filter(part, variables.new[part] != '' && variables.old[part] != '' &&
          quantity(variables.new[part]).isGreaterThan(quantity(variables.old[part])))
    - name: reportsRealFigure
      expression: >-
        variables.kubeletOnRaised && variables.new.allocatable != '' && (
          variables.new.allocatable != variables.old.allocatable ||
          'capacity' in variables.grown && variables.new.record == variables.old.record)
    # The figures to store in place of the incoming ones.
    - name: kept
      expression: >-
        oldObject == null ?
          {'allocatable': 'original_allocatable_cpu', 'capacity': 'original_capacity_cpu'}
            .transformMap(part, key, variables.new.record[?('katalyst.kubewharf.io/' + key)].orValue(''))
            .transformMap(part, original,
              !variables.byKubelet && isQuantity(original) && !original.startsWith('-') &&
              variables.new[part] != '' && quantity(original).isLessThan(quantity(variables.new[part])),
              original) :
        variables.isStatus && !variables.byKubelet ?
          {'allocatable': variables.old.allocatable, 'capacity': variables.old.capacity} :
        variables.kubeletOnRaised && !('allocatable' in variables.grown) ?
          {'allocatable': variables.old.allocatable} : {}
    # Our annotations are the stored ones, with these on top.
    - name: newer
      expression: >-
        variables.reportsRealFigure ?
          dyn({'katalyst.kubewharf.io/original_allocatable_cpu': variables.new.allocatable}) :
        variables.kubeletOnRaised ? variables.new.record : dyn({})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.kept.filter(part, variables.kept[part] != '').map(part,
            dyn(object).?status[?part].hasValue() ?
              JSONPatch{op: 'add', path: '/status/' + part + '/cpu', value: variables.kept[part]} :
              JSONPatch{op: 'add', path: '/status/' + part, value: {'cpu': variables.kept[part]}}) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          variables.new.record.map(key,
            JSONPatch{op: 'remove', path: '/metadata/annotations/' + jsonpatch.escapeKey(key)}) +
          variables.old.record.map(key,
            JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key), value: variables.old.record[key]}) +
          variables.newer.map(key,
            JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key), value: variables.newer[key]})
---
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
spec:
  policyName: {{ include "fit.name" $me }}
{{- end }}
